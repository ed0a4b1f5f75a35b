//! The whole graph of a seed, as a model with the inputs and results of its runs.

use std::error::Error;
use std::path::Path;
use std::{fmt, fs, io};

use gridloom::{Model, Tensor};
use prost::Message;

use super::graph::{Entry, Graph, Node, Origin, list, tensor_proto};
use super::size::RUNS;
use super::steps::{STEPS, first_input};
use crate::harness::{Comparison, Tolerance};
use crate::onnx::model;
use crate::onnx::proto::ModelProto;

pub struct Case {
    graph: Graph,
    inputs: Vec<Node>,
    outputs: Vec<Node>,
    pub largest_bytes: usize,
}

/// Applies random steps, mostly to the newest result. A step that does not suit its operand leaves nothing behind.
fn grow(graph: &mut Graph) {
    let first = loop {
        graph.entries.clear();
        if let Some(input) = first_input(graph) {
            break input;
        }
    };
    let count = if graph.one_in(12) { graph.rng.usize(8..20) } else { graph.rng.usize(2..7) };
    let mut tips = vec![first];
    while tips.len() <= count {
        let last = tips.len() - 1;
        let operand = tips[if graph.one_in(4) { graph.rng.usize(..=last) } else { last }];
        let (step, length) = (graph.rng.choice(STEPS).unwrap(), graph.entries.len());
        match step(graph, operand) {
            Some(node) => tips.push(if node.spread.is_wild { operand } else { node }),
            None => graph.entries.truncate(length),
        }
    }
}

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut graph = Graph::new(seed);
        grow(&mut graph);
        let (mut inputs, mut outputs, entries) = (Vec::new(), Vec::new(), &graph.entries);
        for Entry { node, origin, .. } in entries {
            let reads = |other: &Entry| matches!(&other.origin, Origin::Operator { operands, .. } if operands.contains(&node.id));
            match origin {
                Origin::Input => inputs.push(*node),
                Origin::Operator { .. } if !entries.iter().any(reads) || graph.rng.u8(..16) == 0 => outputs.push(*node),
                _ => {}
            }
        }
        let largest_bytes =
            entries.iter().flat_map(|entry| &entry.values).map(|value| value.bytes().len()).max().unwrap();
        Self { graph, inputs, outputs, largest_bytes }
    }

    fn values(&self, nodes: &[Node], run: usize) -> Vec<Tensor> {
        nodes.iter().map(|node| self.graph.entries[node.id].values[run].clone()).collect()
    }

    pub fn model(&self) -> ModelProto {
        let inputs = self.inputs.iter().map(|&node| format!("{node}: {}{},", node.dtype, list(self.graph.shape(node))));
        let outputs = self.outputs.iter().map(|node| format!("{node}: {},", node.dtype));
        let signature: String = inputs.chain(["->".into()]).chain(outputs).collect();
        let (mut lines, mut constants) = (Vec::new(), Vec::new());
        for Entry { node, origin, values } in &self.graph.entries {
            match origin {
                Origin::Input => {}
                Origin::Constant => constants.push(tensor_proto(node.to_string(), &values[0])),
                Origin::Operator { line, .. } => lines.extend(line.as_deref()),
            }
        }
        let mut model = model(&signature, &lines.join("\n"));
        model.ir_version = Some(11);
        model.graph.as_mut().unwrap().initializer.extend(constants);
        model
    }

    /// It fails if the graph, imported whole, differs from its nodes evaluated one by one.
    pub fn comparison(&self) -> Result<Comparison, Box<dyn Error>> {
        let runs = (0..RUNS).map(|run| self.values(&self.inputs, run)).collect();
        let tolerance = |output: usize| Tolerance::Absolute(self.outputs[output].spread.error);
        let comparison = Comparison::new(Model::from_bytes(self.model().encode_to_vec())?, runs, tolerance)?;
        let judged = (0..RUNS).try_for_each(|run| comparison.judge(run, &self.values(&self.outputs, run)));
        judged.map_err(|failure| format!("its nodes, one by one: {failure}"))?;
        Ok(comparison)
    }

    /// Writes one of ONNX's test folders. `data.json` also has the tolerance of each output.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        for run in 0..RUNS {
            let data = folder.join(format!("test_data_set_{run}"));
            fs::create_dir_all(&data)?;
            for (role, nodes) in [("input", &self.inputs), ("output", &self.outputs)] {
                for (position, (node, value)) in nodes.iter().zip(self.values(nodes, run)).enumerate() {
                    let tensor = tensor_proto(node.to_string(), &value);
                    fs::write(data.join(format!("{role}_{position}.pb")), tensor.encode_to_vec())?;
                }
            }
        }
        let errors: Vec<f64> = self.outputs.iter().map(|node| node.spread.error).collect();
        let largest = errors.iter().copied().fold(0.0, f64::max);
        fs::write(folder.join("data.json"), format!(r#"{{"rtol": 0, "atol": {largest:?}, "atols": {errors:?}}}"#))?;
        fs::write(folder.join("graph.txt"), self.to_string())?;
        fs::write(folder.join("model.onnx"), self.model().encode_to_vec())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}  outputs {}", self.graph, list(&self.outputs))
    }
}
