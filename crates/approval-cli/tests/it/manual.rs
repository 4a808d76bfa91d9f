//! The manual says what the code does.

use std::{fs, path::Path};

use approval_core::Code;

use crate::support::Scratch;

fn project() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn page(name: &str) -> String {
    fs::read_to_string(project().join(name)).unwrap()
}

#[test]
fn the_table_of_codes_is_the_list_in_the_code() {
    let rows = Code::ALL.iter().map(|code| format!("| `{code}` | {} | {} |\n", code.exit_status(), code.meaning()));
    let table: String = rows.collect();
    assert!(page("docs/codes.md").ends_with(&format!("|---|\n{table}")), "docs/codes.md should end with:\n{table}");
}

#[test]
fn every_verb_is_in_the_manual_and_has_a_man_page() {
    let (scratch, manual) = (Scratch::empty(), page("docs/cli.md").replace("`approval ", "`").replace("\\|", "`"));
    scratch.ok(&["man", "pages"]);
    let help = scratch.ok(&["--help"]).stdout;
    let listed = help.split_once("\nSetting up:\n").unwrap().1.split_once("\nOptions:").unwrap().0;
    let verbs: Vec<_> = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|verb| !verb.is_empty())
        .collect();
    assert!(verbs.len() >= 38 && listed.contains("\nFor approvers:\n  inbox "), "{help}");
    assert_eq!(scratch.ok(&["help"]).stdout, help);
    for verb in verbs {
        assert!(manual.contains(&format!("`{verb}")), "docs/cli.md lacks {verb}");
        assert!(scratch.dir.join(format!("pages/approval-{verb}.1")).is_file(), "{verb}");
    }
}

#[test]
fn the_readme_lists_every_page_and_the_architecture_every_crate() {
    let names = |folder: &str| {
        project().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap())
    };
    for name in names("docs").filter(|name| name.ends_with(".md")) {
        assert!(page("README.md").contains(&format!("(docs/{name})")), "README.md lacks {name}");
    }
    for name in names("crates") {
        assert!(page("docs/architecture.md").contains(&format!("| `{name}` |")), "docs/architecture.md lacks {name}");
    }
}
