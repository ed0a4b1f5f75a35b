//! Puts the nodes of a graph in an order that they can run in.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::ir::Location;
use crate::onnx::graph::{Attribute, Body, Step};

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unseen,
    Waiting,
    Placed,
}

/// Sorts the steps of `body`, keeping the order of those that are sorted already, and finds its captures.
pub fn sort(body: &mut Body) -> Result<()> {
    let invalid = |step: &Step, reason: String| Location::Node(step.name.clone()).invalid(reason);
    let mut producers = FxHashMap::default();
    for (position, step) in body.steps.iter().enumerate() {
        for output in step.outputs.iter().filter(|name| !name.is_empty()) {
            if producers.insert(output, position).is_some() {
                return Err(invalid(step, format!("its output {output:?} is also another node's")));
            }
        }
    }

    let mut progress = vec![Progress::Unseen; body.steps.len()];
    let mut order = Vec::with_capacity(body.steps.len());
    for root in 0..body.steps.len() {
        let mut pending = vec![root];
        while let Some(&position) = pending.last() {
            if progress[position] != Progress::Unseen {
                order.extend((progress[position] == Progress::Waiting).then_some(position));
                progress[position] = Progress::Placed;
                pending.pop();
                continue;
            }
            progress[position] = Progress::Waiting;
            let step = &body.steps[position];
            for (name, &producer) in reads(step).filter_map(|name| producers.get_key_value(name)) {
                if progress[producer] == Progress::Waiting {
                    return Err(invalid(step, format!("the graph has a cycle: its input {name:?} depends on it")));
                }
                pending.push(producer);
            }
        }
    }

    let given = body.inputs.iter().chain(body.initializers.iter().map(|(name, _)| name));
    let mut seen: FxHashSet<_> = given.chain(producers.into_keys()).collect();
    let read = body.steps.iter().flat_map(reads).chain(&body.outputs);
    body.captures = read.filter(|name| !name.is_empty() && seen.insert(name)).cloned().collect();
    let mut steps: Vec<_> = body.steps.drain(..).map(Some).collect();
    body.steps = order.into_iter().filter_map(|position| steps[position].take()).collect();
    Ok(())
}

/// The names that a step or its subgraphs read.
pub fn reads(step: &Step) -> impl Iterator<Item = &String> {
    let captures = step.attributes.iter().flat_map(|(_, attribute)| match attribute {
        Attribute::Graph(body) => &body.captures[..],
        _ => &[],
    });
    step.inputs.iter().chain(captures)
}
