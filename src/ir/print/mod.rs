//! The printer. What it writes parses back to a module that prints the same.
//!
//! An op that upstream MLIR has is written as upstream writes it. Ours are all `name<attributes>(operands) : results`,
//! and then their regions. IR that does not verify still prints, in the generic quoted form where it must.

mod attribute;
mod own;
mod upstream;

use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use self::attribute::{Identifier, Quoted};
use super::types::Commas;
use super::{Block, Constant, Elements, Location, Module, Op, OpKind, Region, ScalarType, Type, Value};

impl fmt::Display for Module {
    /// Weights appear by name only: [`to_text`](Module::to_text) and [`save`](Module::save) keep their bytes.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print_apart().0)
    }
}

impl Module {
    /// Text that stands alone: the bytes of any weights follow the ops, in MLIR's resource section.
    pub fn to_text(&self) -> String {
        let mut printer = Printer::new(self, usize::MAX);
        // Writing to a string cannot fail.
        _ = printer.module().and_then(|()| printer.resource_section());
        printer.text
    }

    /// The text, and the weights and large constants that it refers to by name.
    pub(super) fn print_apart(&self) -> (String, Vec<(String, Elements)>) {
        let mut printer = Printer::new(self, LARGEST_INLINE);
        _ = printer.module();
        (printer.text, printer.resources)
    }

    /// The text of one op.
    pub fn op_text(&self, op: Op) -> String {
        let mut printer = Printer::new(self, LARGEST_INLINE);
        _ = printer.op(op);
        printer.text
    }
}

/// The most elements of a constant that go in text that is meant for reading.
const LARGEST_INLINE: usize = 32;

#[derive(Clone, Copy, Default)]
enum Name {
    #[default]
    Unnamed,
    Number(u32),
    Argument(u32),
    Integer(ScalarType, u64),
}

struct Printer<'m> {
    module: &'m Module,
    text: String,
    depth: usize,
    names: SecondaryMap<Value, Name>,
    next_number: u32,
    /// The integers that have given their name to a constant in this isolated region.
    named_integers: FxHashSet<(ScalarType, u64)>,
    block_numbers: SecondaryMap<Block, u32>,
    largest_inline: usize,
    resources: Vec<(String, Elements)>,
    /// Each resource's position in `resources`, by the address and the length of its bytes.
    resource_positions: FxHashMap<(usize, usize), usize>,
    resource_names: FxHashSet<String>,
}

impl Write for Printer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.text.write_str(text)
    }
}

/// Whether a region's first block shows its own arguments.
#[derive(Clone, Copy, PartialEq)]
enum EntryLabel {
    Shown,
    InHeader,
}

impl<'m> Printer<'m> {
    fn new(module: &'m Module, largest_inline: usize) -> Self {
        Self {
            module,
            text: String::new(),
            depth: 0,
            names: SecondaryMap::new(),
            next_number: 0,
            named_integers: FxHashSet::default(),
            block_numbers: SecondaryMap::new(),
            largest_inline,
            resources: Vec::new(),
            resource_positions: FxHashMap::default(),
            // A safetensors file keeps this name for itself.
            resource_names: FxHashSet::from_iter(["__metadata__".to_owned()]),
        }
    }

    fn module(&mut self) -> fmt::Result {
        for (position, op) in self.module.ops(self.module.top()).enumerate() {
            self.write_str(if position == 0 { "" } else { "\n" })?;
            self.op(op)?;
            self.write_char('\n')?;
        }
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("  ", depth));
    }

    fn op(&mut self, op: Op) -> fmt::Result {
        let data = &self.module[op];
        if let (OpKind::Constant(Constant::Scalar(bits)), &[result]) = (&data.kind, &data.results[..])
            && let ty = self.module.ty(result).element()
            && !ty.is_float()
            && matches!(self.names[result], Name::Unnamed)
            && self.named_integers.insert((ty, *bits))
        {
            self.names[result] = Name::Integer(ty, *bits);
        }
        if !data.results.is_empty() {
            self.values(&data.results)?;
            self.write_str(" = ")?;
        }
        let outer_integers = data.kind.is_isolated().then(|| std::mem::take(&mut self.named_integers));
        if data.kind.is_own() { self.own_op(op) } else { self.upstream_op(op) }?;
        if let Some(outer) = outer_integers {
            self.named_integers = outer;
        }
        match &data.location {
            Location::Node(name) => write!(self, " loc({})", Quoted(name)),
            Location::Fused(parts) if parts.iter().all(|part| matches!(part, Location::Node(_))) => {
                write!(self, " loc(fused[{}])", Commas(data.location.names().iter().map(|name| Quoted(name))))
            }
            _ => Ok(()),
        }
    }

    fn value(&mut self, value: Value) -> fmt::Result {
        match self.names[value] {
            Name::Unnamed => {
                self.names[value] = Name::Number(self.next_number);
                self.next_number += 1;
                self.value(value)
            }
            Name::Number(number) => write!(self, "%{number}"),
            Name::Argument(position) => write!(self, "%arg{position}"),
            Name::Integer(ScalarType::I1, bits) => write!(self, "%{}", bits != 0),
            Name::Integer(ScalarType::Index, bits) => write!(self, "%c{}", bits as i64),
            Name::Integer(ty, bits) => write!(self, "%c{}_{ty}", ty.to_signed(bits)),
        }
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> fmt::Result,
    ) -> fmt::Result {
        items.into_iter().enumerate().try_for_each(|(position, item)| {
            self.write_str(if position == 0 { "" } else { ", " })?;
            print(self, item)
        })
    }

    fn values(&mut self, values: &[Value]) -> fmt::Result {
        self.list(values, |printer, &value| printer.value(value))
    }

    fn enclosed(&mut self, open: &str, values: &[Value], close: &str) -> fmt::Result {
        self.write_str(open)?;
        self.values(values)?;
        self.write_str(close)
    }

    fn types(&self, values: &'m [Value]) -> Commas<impl Iterator<Item = &'m Type> + Clone + use<'m>> {
        let module = self.module;
        Commas(values.iter().map(move |&value| module.ty(value)))
    }

    /// `%name: type`
    fn declaration(&mut self, value: Value) -> fmt::Result {
        let ty = self.module.ty(value);
        self.value(value)?;
        write!(self, ": {ty}")
    }

    /// Starts the names afresh for a function or a kernel, and returns its arguments.
    fn start_callable(&mut self, op: Op) -> &'m [Value] {
        let module = self.module;
        let body = module[op].regions.first().and_then(|&region| module[region].blocks.first());
        let arguments = body.map_or(&[][..], |&body| &module[body].arguments);
        self.next_number = 0;
        (0..).zip(arguments).for_each(|(position, &argument)| self.names[argument] = Name::Argument(position));
        arguments
    }

    fn region(&mut self, region: Region, entry_label: EntryLabel) -> fmt::Result {
        let module = self.module;
        let blocks = &module[region].blocks;
        (0..).zip(blocks).for_each(|(number, &block)| self.block_numbers[block] = number);
        self.write_char('{')?;
        self.depth += 1;
        for (number, &block) in blocks.iter().enumerate() {
            let arguments = &module[block].arguments;
            if number > 0 || (entry_label == EntryLabel::Shown && !arguments.is_empty()) {
                self.new_line(self.depth - 1);
                write!(self, "^bb{number}")?;
                if !arguments.is_empty() {
                    self.write_char('(')?;
                    self.list(arguments, |printer, &argument| printer.declaration(argument))?;
                    self.write_char(')')?;
                }
                self.write_char(':')?;
            }
            for op in module.ops(block) {
                let is_bare = module[op].operands.is_empty() && module[op].attributes.is_none();
                let is_implied =
                    is_bare && module[module[region].op].kind.implied_terminator().as_ref() == Some(&module[op].kind);
                if !(is_implied && entry_label == EntryLabel::InHeader) {
                    self.new_line(self.depth);
                    self.op(op)?;
                }
            }
        }
        self.depth -= 1;
        self.new_line(self.depth);
        self.write_char('}')
    }
}
