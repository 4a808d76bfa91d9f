//! A task file is read or refused at one of its own lines, and means the same however an editor saves it.
#![no_main]

use approval_core::Task;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let read = Task::parse(file);
    if let Err(error) = &read {
        let lines = file.split(|byte| b"\r\n".contains(byte)).count();
        assert!(error.line().is_none_or(|line| (1..=lines).contains(&line)), "{error}");
    }
    if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains(['\r', '\u{feff}', '\0'])) {
        assert_eq!(read, Task::parse(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()));
    }
});
