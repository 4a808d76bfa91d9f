//! The tutorial's code is this crate's, so building and testing the crate builds and tests the tutorial.

const PAGE: &str = include_str!("../../../../docs/adapters.md");

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn its_code_is_these_files() {
    let files =
        [include_str!("../../src/lib.rs"), include_str!("conformance.rs"), include_str!("../../src/bin/refund.rs")];
    assert_eq!(blocks("rust"), files);
}
