//! docs/ir-reference.md is made from the declarations of the ops. `UPDATE_DOCS=1 cargo test` writes it again.

use std::collections::HashMap;
use std::fmt::Write;

use gridloom::ir::{COMPOUND_OPS, Module, OpKind, ScalarClass, ScalarOp, ScalarType};

use crate::case::cases;

/// The first line of the first of each op in `cases/syntax.mlir`.
fn examples() -> HashMap<&'static str, String> {
    let mut examples = HashMap::new();
    for case in cases("syntax") {
        let module = Module::parse(&case.text).unwrap();
        for op in module.all_ops() {
            let text = module.op_text(op);
            let line = text.lines().next().unwrap();
            let ending = if text.contains('\n') { " .. }" } else { "" };
            examples.entry(module[op].kind.name()).or_insert(format!("{line}{ending}"));
        }
    }
    examples
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn page() -> Result<String, std::fmt::Error> {
    let examples = examples();
    let mut page = String::from("# IR reference\n\n");
    page += "Every op, from its declaration in `src/ir/op/`. `UPDATE_DOCS=1 cargo test` writes this page again. ";
    page += "[ir.md](ir.md) explains the types, the text and the passes.\n\n";
    writeln!(page, "The scalar types are {}.\n", quoted(ScalarType::ALL.iter().map(|ty| ty.name())))?;
    page += "| trait | meaning |\n|---|---|\n| Pure | no effect but its results |\n";
    page += "| Droppable | goes if its results are unused, but is neither moved nor shared |\n| Terminator | ends a block |\n";
    page += "| Isolated | its regions see no value from outside |\n| Host | not in a kernel |\n| Kernel | only in a kernel |\n\n";
    page += "## `arith` and `math`\n\nAll are pure, and work on scalars and elementwise on vectors and tensors.\n\n";
    page += "| op | operands | gives |\n|---|---|---|\n";
    for op in ScalarOp::ALL {
        let operands = match op.class() {
            ScalarClass::Integer(_) | ScalarClass::CompareIntegers => format!("{} integer", op.arity()),
            ScalarClass::Float(_) | ScalarClass::CompareFloats | ScalarClass::ClassifyFloat => {
                format!("{} float", op.arity())
            }
            ScalarClass::Select | ScalarClass::Cast => op.arity().to_string(),
        };
        writeln!(page, "| `{}` | {operands} | {} |", op.name(), op.summary())?;
    }
    writeln!(
        page,
        "\nThe parser reads these as the simpler ops that they stand for: {}.",
        quoted(COMPOUND_OPS.iter().copied())
    )?;
    page += "\n## The other ops\n";
    for op in OpKind::DECLARATIONS {
        let example = examples.get(op.name).unwrap_or_else(|| panic!("add {} to tests/ir/cases/syntax.mlir", op.name));
        let traits = if op.traits.is_empty() {
            String::new()
        } else {
            format!(" *{}*", format!("{:?}", op.traits).trim_matches(['[', ']']))
        };
        writeln!(page, "\n### `{}`\n\n{}{traits}\n\n```mlir\n{example}\n```", op.name, op.summary.trim())?;
    }
    Ok(page)
}

#[test]
fn the_reference_is_current() {
    let (path, page) = (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/ir-reference.md"), page().unwrap());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    assert!(written.lines().eq(page.lines()), "docs/ir-reference.md is stale: run `UPDATE_DOCS=1 cargo test`");
}
