//! The table in `docs/settings.md` is made from the declarations.

use std::{env, fs};

use ironrail_bootstrap::Settings;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const HEADER: &str = "| Variable | Default | Values | Meaning |\n|---|---|---|---|\n";

#[test]
fn the_table_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(HEADER).expect("the page ends with the table");
    let mut expected = format!("{introduction}{HEADER}");
    for setting in Settings::default().describe() {
        let default = if setting.default.is_empty() { "empty".into() } else { format!("`{}`", setting.default) };
        expected += &format!("| `{}` | {default} | {} | {} |\n", setting.name, setting.allowed, setting.help);
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PAGE, &expected).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == expected,
        "docs/settings.md is stale; regenerate it with `UPDATE_DOCS=1 cargo test -p ironrail-bootstrap --test settings_page`"
    );
}
