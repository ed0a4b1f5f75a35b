//! The text of the ops that upstream MLIR has.

use std::fmt::{self, Write};

use super::{EntryLabel, Identifier, Printer, Quoted};
use crate::ir::{AttributeData, Dma, Function, Op, OpKind, Place, Port, ScalarClass, ScalarOp, Signature, Type, Value};

impl<'m> Printer<'m> {
    pub(super) fn upstream_op(&mut self, op: Op) -> fmt::Result {
        let (module, start) = (self.module, self.text.len());
        let data = &module[op];
        let ty = |value: &Value| module.ty(*value);
        self.write_str(data.kind.name())?;
        match (&data.kind, &data.operands[..], &data.results[..]) {
            (OpKind::Scalar(scalar), [.., last], [result]) => self.scalar_op(op, *scalar, ty(last), ty(result)),
            (OpKind::Constant(constant), [], [result]) => {
                self.op_attributes("", op)?;
                self.write_char(' ')?;
                self.constant(ty(result), constant)
            }
            (OpKind::Func(function), [], []) => self.function(op, function),
            (OpKind::FuncConstant(name), [], [result]) => {
                self.op_attributes("", op)?;
                write!(self, " @{} : {}", Identifier(name), ty(result))
            }
            (OpKind::Call(name), operands, _) => {
                write!(self, " @{}", Identifier(name))?;
                self.call_tail(op, operands)
            }
            (OpKind::CallIndirect, [callee, operands @ ..], _) => {
                self.enclosed(" ", &[*callee], "")?;
                self.call_tail(op, operands)
            }
            (OpKind::Return | OpKind::ScfYield, operands, []) => self.passed_on(op, operands),
            (OpKind::Condition, [condition, operands @ ..], []) => {
                self.enclosed("(", &[*condition], ")")?;
                self.passed_on(op, operands)
            }
            (OpKind::Branch(_), _, []) => self.write_char(' ').and_then(|()| self.jumps(op)),
            (OpKind::CondBranch(..), [condition, ..], []) => {
                self.enclosed(" ", &[*condition], ", ")?;
                self.jumps(op)
            }
            (OpKind::Assert(message), [condition], []) => {
                self.enclosed(" ", &[*condition], ", ")?;
                write!(self, "{}", Quoted(message))?;
                self.op_attributes("", op)
            }
            (OpKind::For, [start, end, step, first @ ..], results)
                if let Some([counter, carried @ ..]) = self.entry_arguments(op, 1)
                    && module.types(carried) == module.types(results) =>
            {
                for (before, value) in [(" ", counter), (" = ", start), (" to ", end), (" step ", step)] {
                    self.enclosed(before, &[*value], "")?;
                }
                if !first.is_empty() {
                    self.assignments(" iter_args", carried, first)?;
                    write!(self, " -> ({})", self.types(results))?;
                }
                if *ty(counter) != Type::INDEX {
                    write!(self, " : {}", ty(counter))?;
                }
                self.write_char(' ')?;
                self.region(data.regions[0], EntryLabel::InHeader)?;
                self.op_attributes("", op)
            }
            (OpKind::If, [condition], results) if self.entry_arguments(op, 2).is_some() => {
                self.enclosed(" ", &[*condition], " ")?;
                if !results.is_empty() {
                    write!(self, "-> ({}) ", self.types(results))?;
                }
                self.region(data.regions[0], EntryLabel::InHeader)?;
                if !module[data.regions[1]].blocks.is_empty() {
                    self.write_str(" else ")?;
                    self.region(data.regions[1], EntryLabel::InHeader)?;
                }
                self.op_attributes("", op)
            }
            (OpKind::While, first, _)
                if let Some(carried) = self.entry_arguments(op, 2)
                    && module.types(carried) == module.types(first) =>
            {
                self.assignments(" ", carried, first)?;
                write!(self, " : {} ", self.signature(op, first))?;
                self.region(data.regions[0], EntryLabel::InHeader)?;
                self.write_str(" do ")?;
                self.region(data.regions[1], EntryLabel::Shown)?;
                self.op_attributes(" attributes", op)
            }
            (OpKind::TensorDim | OpKind::MemRefDim, operands @ [source, _], [_]) => {
                self.op_attributes("", op)?;
                self.enclosed(" ", operands, " : ")?;
                write!(self, "{}", ty(source))
            }
            (OpKind::TensorCast | OpKind::MemRefCast, [source], [result]) => {
                self.enclosed(" ", &[*source], "")?;
                self.colon(op, format_args!("{} to {}", ty(source), ty(result)))
            }
            (OpKind::Extract | OpKind::Load, [memref, index @ ..], [_]) => {
                self.place(" ", Place { memref: *memref, index })?;
                self.colon(op, ty(memref))
            }
            (OpKind::Store, [value, memref, index @ ..], []) => {
                self.enclosed(" ", &[*value], "")?;
                self.place(", ", Place { memref: *memref, index })?;
                self.colon(op, ty(memref))
            }
            (OpKind::VectorLoad(alignment), [memref, index @ ..], [vector]) => {
                self.place(" ", Place { memref: *memref, index })?;
                self.vector_access_tail(*alignment, ty(memref), ty(vector))
            }
            (OpKind::VectorStore(alignment), [vector, memref, index @ ..], []) => {
                self.enclosed(" ", &[*vector], "")?;
                self.place(", ", Place { memref: *memref, index })?;
                self.vector_access_tail(*alignment, ty(memref), ty(vector))
            }
            (OpKind::VectorExtract(position), [vector], [result]) => {
                self.enclosed(" ", &[*vector], &format!("[{position}]"))?;
                self.colon(op, format_args!("{} from {}", ty(result), ty(vector)))
            }
            (OpKind::VectorFromElements, operands, [typed]) | (OpKind::Dealloc, operands @ [typed], []) => {
                self.enclosed(" ", operands, "")?;
                self.colon(op, ty(typed))
            }
            (OpKind::Alloc | OpKind::Alloca, operands, [result]) => {
                let symbols = ty(result).layout().map_or(0, |layout| layout.symbols());
                let (sizes, symbols) = operands.split_at(operands.len().saturating_sub(symbols));
                self.enclosed("(", sizes, ")")?;
                if !symbols.is_empty() {
                    self.enclosed("[", symbols, "]")?;
                }
                self.colon(op, ty(result))
            }
            (OpKind::DmaStart, _, []) if let Some(dma) = module.dma(op) => self.dma_start(op, dma),
            (OpKind::DmaWait, [tag, index @ .., count], []) => {
                self.place(" ", Place { memref: *tag, index })?;
                self.enclosed(", ", &[*count], "")?;
                self.colon(op, ty(tag))
            }
            _ => {
                self.text.truncate(start);
                self.generic_op(op)
            }
        }
    }

    /// The arguments of the first block in `op`, if it has that block and so many regions.
    fn entry_arguments(&self, op: Op, regions: usize) -> Option<&'m [Value]> {
        let module = self.module;
        let first = module[op].regions.first().filter(|_| module[op].regions.len() == regions)?;
        Some(&module[*module[*first].blocks.first()?].arguments)
    }

    fn signature(&self, op: Op, operands: &[Value]) -> Signature {
        Signature { arguments: self.module.types(operands), results: self.module.types(&self.module[op].results) }
    }

    fn generic_op(&mut self, op: Op) -> fmt::Result {
        let data = &self.module[op];
        write!(self, "\"{}\"", data.kind.name())?;
        self.enclosed("(", &data.operands, ")")?;
        if !data.regions.is_empty() {
            self.write_str(" (")?;
            self.list(&data.regions, |printer, &region| printer.region(region, EntryLabel::Shown))?;
            self.write_char(')')?;
        }
        self.colon(op, self.signature(op, &data.operands))
    }

    /// The op's attributes, and then its types.
    fn colon(&mut self, op: Op, types: impl fmt::Display) -> fmt::Result {
        self.op_attributes("", op)?;
        write!(self, " : {types}")
    }

    fn scalar_op(&mut self, op: Op, scalar: ScalarOp, operand: &Type, result: &Type) -> fmt::Result {
        let operands = &self.module[op].operands;
        match scalar {
            ScalarOp::CmpI(predicate) => write!(self, " {},", predicate.keyword())?,
            ScalarOp::CmpF(predicate) => write!(self, " {},", predicate.keyword())?,
            _ => {}
        }
        self.enclosed(" ", operands, "")?;
        let first = self.module.ty(operands[0]);
        match scalar.class() {
            ScalarClass::Cast => self.colon(op, format_args!("{operand} to {result}")),
            ScalarClass::Select if first.container().is_some() => self.colon(op, format_args!("{first}, {operand}")),
            _ => self.colon(op, operand),
        }
    }

    fn function(&mut self, op: Op, function: &Function) -> fmt::Result {
        let arguments = self.start_callable(op);
        let has_body = self.entry_arguments(op, 1).is_some();
        let module = self.module;
        let visibility = module.attributes_of(op).iter().find(|(name, _)| **name == *Function::VISIBILITY);
        match visibility.map(|&(_, visibility)| &module[visibility]) {
            // Upstream has no public function without a body.
            _ if !has_body => self.write_str(" private")?,
            Some(AttributeData::String(keyword)) if matches!(&**keyword, "private" | "nested") => {
                write!(self, " {keyword}")?
            }
            _ => {}
        }
        write!(self, " @{}(", Identifier(&function.name))?;
        self.list(function.arguments.iter().enumerate(), |printer, (position, port)| {
            if let Some(&argument) = arguments.get(position) {
                printer.enclosed("", &[argument], ": ")?;
            }
            printer.port(port)
        })?;
        self.write_char(')')?;
        match &function.results[..] {
            [] => {}
            [Port { ty, name: None, unsigned: false }] if !matches!(ty, Type::Function(_)) => write!(self, " -> {ty}")?,
            results => {
                self.write_str(" -> (")?;
                self.list(results, Self::port)?;
                self.write_char(')')?;
            }
        }
        self.op_attributes(" attributes", op)?;
        if has_body {
            self.write_char(' ')?;
            self.region(self.module[op].regions[0], EntryLabel::InHeader)?;
        }
        Ok(())
    }

    fn port(&mut self, port: &Port) -> fmt::Result {
        write!(self, "{}", port.ty)?;
        match (&port.name, port.unsigned) {
            (Some(name), true) => write!(self, " {{gl.name = {}, gl.unsigned}}", Quoted(name)),
            (Some(name), false) => write!(self, " {{gl.name = {}}}", Quoted(name)),
            (None, true) => self.write_str(" {gl.unsigned}"),
            (None, false) => Ok(()),
        }
    }

    fn call_tail(&mut self, op: Op, operands: &[Value]) -> fmt::Result {
        self.enclosed("(", operands, ")")?;
        self.colon(op, self.signature(op, operands))
    }

    fn passed_on(&mut self, op: Op, operands: &'m [Value]) -> fmt::Result {
        self.op_attributes("", op)?;
        if operands.is_empty() { Ok(()) } else { self.typed_values(" ", operands) }
    }

    fn typed_values(&mut self, before: &str, values: &'m [Value]) -> fmt::Result {
        self.enclosed(before, values, " : ")?;
        write!(self, "{}", self.types(values))
    }

    fn jumps(&mut self, op: Op) -> fmt::Result {
        self.list(self.module.jumps(op), |printer, (target, passed)| {
            write!(printer.text, "^bb{}", printer.block_numbers[target])?;
            if passed.is_empty() { Ok(()) } else { printer.typed_values("(", passed).and(printer.write_char(')')) }
        })?;
        self.op_attributes("", op)
    }

    /// `(%argument = %value, ..)`
    fn assignments(&mut self, keyword: &str, arguments: &[Value], values: &[Value]) -> fmt::Result {
        write!(self, "{keyword}(")?;
        self.list(arguments.iter().zip(values), |printer, (&argument, &value)| {
            printer.value(argument).and_then(|()| printer.enclosed(" = ", &[value], ""))
        })?;
        self.write_char(')')
    }

    fn place(&mut self, before: &str, place: Place<'_>) -> fmt::Result {
        self.enclosed(before, &[place.memref], "")?;
        self.enclosed("[", place.index, "]")
    }

    fn vector_access_tail(&mut self, alignment: u32, memref: &Type, vector: &Type) -> fmt::Result {
        if alignment != 0 {
            write!(self, " {{alignment = {alignment} : i64}}")?;
        }
        write!(self, " : {memref}, {vector}")
    }

    fn dma_start(&mut self, op: Op, dma: Dma<'_>) -> fmt::Result {
        self.place(" ", dma.source)?;
        self.place(", ", dma.target)?;
        self.enclosed(", ", &[dma.count], "")?;
        self.place(", ", dma.tag)?;
        if let Some(stride) = dma.stride {
            self.enclosed(", ", &stride, "")?;
        }
        let [source, target, tag] = [dma.source, dma.target, dma.tag].map(|place| self.module.ty(place.memref));
        self.colon(op, format_args!("{source}, {target}, {tag}"))
    }
}
