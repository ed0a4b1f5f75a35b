//! `gridloom inspect`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use gridloom::{Dim, Error, Summary, TensorInfo};
use serde_json::{Value, json};

use crate::{progress, text};

/// How many of the largest weights are listed.
const LARGEST: usize = 5;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom inspect model.onnx
  gridloom inspect model.onnx --json | jq .unsupported")]
pub struct Args {
    /// An .onnx or .mlir file
    model: PathBuf,
    /// Print one JSON object, which lists every weight
    #[arg(long)]
    json: bool,
}

pub fn run(Args { model, json }: Args) -> Result<()> {
    let mut summary = progress::during("reading", || Summary::of(model))?;
    summary.weights.sort_by_key(|weight| Reverse(bytes(weight)));
    let report = if json { to_json(&summary).to_string() } else { to_text(&summary) };
    Ok(writeln!(stdout(), "{report}")?)
}

fn to_text(summary: &Summary) -> String {
    let listed = |ports: &[TensorInfo]| ports.iter().map(TensorInfo::to_string).collect();
    let opsets = summary.opsets.iter().map(|(domain, version)| format!("{} {version}", domain.escape_debug()));
    let mut operators: Vec<_> = summary.operators.iter().collect();
    operators.sort_by_key(|&(_, count)| Reverse(count));
    let operators = operators.iter().map(|(name, count)| format!("{count:>6} {}", name.escape_debug()));
    let problems = summary.problems.iter().flat_map(|problem| match problem {
        Error::Unsupported(nodes) => nodes.iter().map(ToString::to_string).collect(),
        other => vec![other.to_string()],
    });

    let mut by_type = BTreeMap::<String, Vec<&TensorInfo>>::new();
    summary.weights.iter().for_each(|weight| by_type.entry(weight.dtype.to_string()).or_default().push(weight));
    let by_type = by_type.iter().map(|(dtype, weights)| {
        let (size, count) = (total(weights.iter().copied(), bytes), total(weights.iter().copied(), elements));
        format!("{:>10}  {count} {dtype} in {} tensors", text::bytes(size), weights.len())
    });
    let largest =
        summary.weights.iter().take(LARGEST).map(|weight| format!("{:>10}  {weight}", text::bytes(bytes(weight))));

    let sections: [(String, Vec<String>); 9] = [
        ("made by".into(), summary.producer.iter().map(|name| text::names([name])).collect()),
        ("operator sets".into(), opsets.collect()),
        ("inputs".into(), listed(&summary.inputs)),
        ("outputs".into(), listed(&summary.outputs)),
        ("symbolic sizes".into(), symbolic_sizes(summary).into_iter().map(|name| text::names([name])).collect()),
        (format!("operators: {} nodes", summary.operators.values().sum::<usize>()), operators.collect()),
        (format!("weights: {}", text::bytes(total(&summary.weights, bytes))), by_type.collect()),
        ("largest weights".into(), largest.collect()),
        ("unsupported".into(), problems.collect()),
    ];
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    let sections = sections.map(|(title, lines)| format!("{title}\n  {}", lines.join("\n  ")));
    let verdict = summary.problems.is_empty().then(|| "everything in it is supported".to_owned());
    sections.chain(verdict).collect::<Vec<_>>().join("\n")
}

fn to_json(summary: &Summary) -> Value {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        Dim::Any => Value::Null,
    };
    let tensor = |info: &TensorInfo| {
        let shape = info.shape.as_ref().map(|dims| dims.iter().map(dim).collect::<Value>());
        json!({ "name": info.name, "type": info.dtype.to_string(), "shape": shape })
    };
    let tensors = |infos: &[TensorInfo]| infos.iter().map(tensor).collect::<Value>();
    let problems = summary.problems.iter().flat_map(|problem| match problem {
        Error::Unsupported(nodes) => nodes
            .iter()
            .map(|node| json!({ "node": node.name, "operator": node.operator, "opset": node.opset, "reason": node.reason }))
            .collect(),
        other => vec![json!({ "reason": other.to_string() })],
    });
    json!({
        "producer": summary.producer,
        "opsets": summary.opsets,
        "inputs": tensors(&summary.inputs),
        "outputs": tensors(&summary.outputs),
        "symbolic_sizes": symbolic_sizes(summary),
        "operators": summary.operators,
        "weights": tensors(&summary.weights),
        "weight_elements": total(&summary.weights, elements),
        "weight_bytes": total(&summary.weights, bytes),
        "unsupported": problems.collect::<Value>(),
    })
}

/// The names that `--dim` takes.
fn symbolic_sizes(summary: &Summary) -> Vec<&str> {
    let mut names = Vec::new();
    for dim in summary.inputs.iter().flat_map(|input| input.shape.iter().flatten()) {
        match dim {
            Dim::Named(name) if !names.contains(&name.as_str()) => names.push(name),
            _ => {}
        }
    }
    names
}

fn elements(weight: &TensorInfo) -> u64 {
    let size = |dim: &Dim| if let Dim::Fixed(size) = dim { *size as u64 } else { 0 };
    weight.shape.iter().flatten().map(size).fold(1, u64::saturating_mul)
}

fn bytes(weight: &TensorInfo) -> u64 {
    elements(weight).saturating_mul(weight.dtype.bits() as u64).div_ceil(8)
}

fn total<'a>(weights: impl IntoIterator<Item = &'a TensorInfo>, measure: fn(&TensorInfo) -> u64) -> u64 {
    weights.into_iter().map(measure).fold(0, u64::saturating_add)
}
