pub(super) fn step() -> std::io::Result<()> {
    Ok(())
}
pub(super) fn room_for(n: usize) -> std::io::Result<usize> {
    Ok(n)
}
