//! Keeps the table in `docs/operators.md` true.

use std::fmt::Write;

use super::{FAMILIES, Operator};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");
const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib manual -->\n";

fn tables() -> String {
    let mut text = String::new();
    for (family, operators) in FAMILIES {
        writeln!(text, "\n### {family}\n").unwrap();
        let (plain, others): (Vec<_>, Vec<_>) = operators.iter().partition(|operator| operator.attributes.is_empty());
        writeln!(text, "| operator | attributes |\n|---|---|").unwrap();
        if !plain.is_empty() {
            writeln!(text, "| {} | |", plain.into_iter().map(title).collect::<Vec<_>>().join(", ")).unwrap();
        }
        for operator in others {
            let mut attributes: Vec<_> = operator.declared().map(attribute).collect();
            attributes.sort();
            writeln!(text, "| {} | {} |", title(operator), attributes.join(", ")).unwrap();
        }
    }
    text
}

fn title(operator: &Operator) -> String {
    match operator.first_opset {
        ..=7 => operator.name.to_owned(),
        opset => format!("{} (from opset {opset})", operator.name),
    }
}

fn attribute(declared: &str) -> String {
    match declared.split_once('=') {
        Some((name, values)) => format!("`{name}` ({})", values.trim_end_matches('|').replace('|', ", ")),
        None => format!("`{}`", declared.trim_end_matches(":type")),
    }
}

#[test]
fn the_manual_lists_what_the_tables_do() {
    let page = std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let (prose, listed) = page.split_once(MARKER).unwrap();
    match std::env::var_os("UPDATE_DOCS") {
        Some(_) => std::fs::write(PAGE, format!("{prose}{MARKER}{}", tables())).unwrap(),
        None => assert!(listed == tables(), "docs/operators.md is out of date.\n{MARKER}"),
    }
}

#[test]
fn no_operator_is_listed_twice() {
    let mut names: Vec<_> = FAMILIES.iter().flat_map(|(_, family)| *family).map(|operator| operator.name).collect();
    names.sort_unstable();
    assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
}
