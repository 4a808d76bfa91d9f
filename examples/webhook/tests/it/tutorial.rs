//! The tutorial's code is this crate's, so building and testing the crate builds and tests the tutorial.

const PAGE: &str = include_str!("../../../../docs/adapters.md");

fn blocks(language: &str) -> Vec<&'static str> {
    PAGE.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn its_code_is_these_files() {
    let files =
        [include_str!("../../src/lib.rs"), include_str!("conformance.rs"), include_str!("../../src/bin/webhook.rs")];
    assert_eq!(blocks("rust"), files);
    assert_eq!(blocks("json"), [include_str!("../../webhook.case.json")]);
}

#[test]
fn its_table_lists_every_check() {
    let report = approval_conformance::run(async || Err("only the names are wanted".into()));
    let table = PAGE.split("\n## ").find(|section| section.starts_with("The checks")).unwrap();
    let listed: Vec<_> = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, report.failed());
}
