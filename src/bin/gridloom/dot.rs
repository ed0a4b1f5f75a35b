//! The graph of a program's dispatches, in Graphviz's DOT.

use std::collections::HashMap;

use gridloom::ir::{Access, Block, EntryRef, Module, Op, OpKind, Value};
use gridloom::{Model, TensorInfo};

/// How many source nodes a box lists, and how many characters a line of it has.
const MOST_LINES: usize = 6;
const LONGEST_LINE: usize = 100;

/// Draws `module`, which is `model` at the `kernels` phase. Weights, and the host's arithmetic on sizes, are left out.
pub fn draw(model: &Model, module: &Module) -> String {
    let mut graph = Graph { module, text: String::new(), nodes: 0, makers: HashMap::new() };
    graph.line("digraph {");
    graph.line(r#"graph [fontname="Helvetica"]"#);
    graph.line(r#"node [fontname="Helvetica", shape=box]"#);
    graph.line(r#"edge [fontname="Helvetica", fontsize=10]"#);
    for function in module.ops(module.top()) {
        let OpKind::Func(signature) = &module[function].kind else { continue };
        match &*signature.name {
            "main" => graph.function(function, model.inputs(), model.outputs()),
            name => graph.cluster(&format!("@{name}"), |graph| graph.function(function, &[], &[])),
        }
    }
    graph.text + "}\n"
}

struct Graph<'m> {
    module: &'m Module,
    text: String,
    nodes: usize,
    /// The nodes that each array may come from.
    makers: HashMap<Value, Vec<usize>>,
}

impl Graph<'_> {
    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    /// Adds a node that reads `operands` and makes `results`.
    fn node(&mut self, lines: &[String], style: &str, operands: &[Value], results: &[Value]) -> usize {
        self.nodes += 1;
        let node = self.nodes;
        self.line(&format!("n{node} [label={}{style}]", quoted(lines)));
        self.edges(operands, node, "");
        let arrays = results.iter().filter(|&&result| self.module.ty(result).is_ranked());
        self.makers.extend(arrays.map(|&result| (result, vec![node])));
        node
    }

    fn edges(&mut self, values: &[Value], to: usize, style: &str) {
        for &value in values {
            let ty = self.module.ty(value);
            let sizes: Vec<_> = ty.shape().iter().map(ToString::to_string).collect();
            let label = quoted(&[format!(" {}[{}]", ty.element(), sizes.join(", "))]);
            for from in self.makers_of(value) {
                self.line(&format!("n{from} -> n{to} [label={label}{style}]"));
            }
        }
    }

    fn makers_of(&self, value: Value) -> Vec<usize> {
        self.makers.get(&value).cloned().unwrap_or_default()
    }

    fn cluster(&mut self, title: &str, contents: impl FnOnce(&mut Self)) {
        self.nodes += 1;
        self.line(&format!("subgraph cluster{} {{ label={}; style=dashed", self.nodes, quoted(&[title.into()])));
        contents(self);
        self.line("}");
    }

    fn function(&mut self, function: Op, inputs: &[TensorInfo], outputs: &[TensorInfo]) {
        const PORT: &str = ", shape=ellipse, style=filled, fillcolor=lightblue";
        let (module, blocks) = (self.module, self.module.blocks(function));
        for (input, &argument) in inputs.iter().zip(blocks.clone().take(1).flat_map(|entry| &module[entry].arguments)) {
            self.node(std::slice::from_ref(&input.name), PORT, &[], &[argument]);
        }
        blocks.clone().for_each(|block| self.block(block));
        let returns = blocks.filter_map(|block| module[block].last).filter(|&op| module[op].kind == OpKind::Return);
        for (position, output) in outputs.iter().enumerate() {
            let values: Vec<_> = returns.clone().map(|op| module[op].operands[position]).collect();
            self.node(std::slice::from_ref(&output.name), PORT, &values, &[]);
        }
    }

    fn block(&mut self, block: Block) {
        let module = self.module;
        for op in module.ops(block) {
            let (data, name) = (&module[op], [module[op].kind.name().to_owned()]);
            match &data.kind {
                OpKind::Dispatch(entry) => self.dispatch(op, entry, &data.operands, &data.results),
                OpKind::DynamicDispatch(entry) | OpKind::StaticDispatch(entry, _) => {
                    let [read, written] = [Access::Read, Access::Write].map(|access| self.buffers(op, entry, access));
                    self.dispatch(op, entry, &read, &written);
                }
                OpKind::If => self.cluster("one of", |graph| graph.branches(op)),
                OpKind::For | OpKind::While => self.cluster("loop", |graph| {
                    let carried: Vec<_> = module.defined_by(op).collect();
                    let node = graph.node(&name, ", shape=diamond", &data.operands, &carried);
                    for block in module.blocks(op) {
                        graph.block(block);
                        graph.edges(module.yielded(block), node, ", style=dashed");
                    }
                }),
                OpKind::Branch(_) | OpKind::CondBranch(..) => {
                    for (target, passed) in module.jumps(op) {
                        self.forward(passed, &module[target].arguments);
                    }
                }
                OpKind::TensorCast | OpKind::MemRefCast => self.forward(&data.operands, &data.results),
                OpKind::Append | OpKind::Call(_) | OpKind::CallIndirect | OpKind::CallImport(_) => {
                    self.node(&name, ", style=rounded", &data.operands, &data.results);
                }
                OpKind::DynamicCopy | OpKind::StaticCopy(_) => {
                    let buffers: Vec<_> = data.operands.iter().copied().filter(|&v| module.ty(v).is_ranked()).collect();
                    self.node(&name, ", style=rounded", &buffers, &buffers[1..]);
                }
                _ => {}
            }
        }
    }

    fn dispatch(&mut self, op: Op, entry: &EntryRef, read: &[Value], written: &[Value]) {
        let mut lines = [vec![entry.entry.to_string()], self.module[op].location.names()].concat();
        if lines.len() > MOST_LINES + 2 {
            let others = lines.drain(1 + MOST_LINES..).count();
            lines.push(format!("and {others} more"));
        }
        self.node(&lines, "", read, written);
    }

    /// The buffers that a dispatch binds with `access`.
    fn buffers(&self, op: Op, entry: &EntryRef, access: Access) -> Vec<Value> {
        let module = self.module;
        let Some((_, kernel)) = module.entry(entry) else { return Vec::new() };
        let buffers = module[op].operands.iter().filter(|&&operand| module.ty(operand).is_ranked());
        buffers.zip(&kernel.access).filter(|(_, used)| **used == access).map(|(&buffer, _)| buffer).collect()
    }

    fn branches(&mut self, op: Op) {
        let module = self.module;
        for block in module.blocks(op) {
            self.block(block);
            self.forward(module.yielded(block), &module[op].results);
        }
    }

    /// Notes that each of `to` may be the one of `from` at its position.
    fn forward(&mut self, from: &[Value], to: &[Value]) {
        for (&from, &to) in from.iter().zip(to) {
            let makers = self.makers_of(from);
            let known = self.makers.entry(to).or_default();
            known.extend(makers);
            known.sort_unstable();
            known.dedup();
        }
    }
}

/// A label that shows `lines` as they are. Graphviz gives a meaning to quotes, backslashes and HTML's entities.
fn quoted(lines: &[String]) -> String {
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '&' => "&amp;".into(),
        _ if letter.is_control() => char::REPLACEMENT_CHARACTER.into(),
        _ => letter.into(),
    };
    let lines: Vec<String> = lines.iter().map(|line| line.chars().take(LONGEST_LINE).map(escape).collect()).collect();
    format!("\"{}\"", lines.join("\\n"))
}
