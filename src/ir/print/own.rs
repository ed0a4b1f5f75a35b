//! The text of the `gl` and `seq` ops.

use std::fmt::{self, Write};

use super::attribute::Literal;
use super::{EntryLabel, Identifier, Printer, Quoted};
use crate::ir::attribute::Inputs;
use crate::ir::types::Commas;
use crate::ir::{Contraction, Convolution, CopyRange, EntryPoint, EntryRef, Expr, FillRange, Op, OpKind, Reduction};

impl fmt::Display for EntryRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}::@{}", Identifier(&self.executable), Identifier(&self.entry))
    }
}

impl Printer<'_> {
    pub(super) fn own_op(&mut self, op: Op) -> fmt::Result {
        let data = &self.module[op];
        self.write_str(data.kind.name())?;
        match &data.kind {
            OpKind::Executable(name) => write!(self, " @{}", Identifier(name))?,
            OpKind::Entry(entry) => self.entry_header(op, entry)?,
            _ => return self.plain_op(op),
        }
        self.op_attributes(" attributes", op)?;
        self.regions(op, EntryLabel::InHeader)
    }

    fn regions(&mut self, op: Op, entry_label: EntryLabel) -> fmt::Result {
        let regions = &self.module[op].regions;
        regions.iter().try_for_each(|&region| self.write_char(' ').and_then(|()| self.region(region, entry_label)))
    }

    fn entry_header(&mut self, op: Op, entry: &EntryPoint) -> fmt::Result {
        write!(self, " @{}(", Identifier(&entry.name))?;
        let arguments = self.start_callable(op);
        self.list(arguments.iter().enumerate(), |printer, (position, &argument)| {
            printer.declaration(argument)?;
            entry.access.get(position).map_or(Ok(()), |access| write!(printer, " {}", access.keyword()))
        })?;
        write!(self, ") tile {:?} workgroup {:?}", entry.tile, entry.workgroup_size)?;
        self.write_str(if entry.zeroed { " zeroed" } else { "" })
    }

    fn plain_op(&mut self, op: Op) -> fmt::Result {
        let data = &self.module[op];
        self.payload(op)?;
        let mut operands = &data.operands[..];
        if data.kind.takes_workload() {
            self.enclosed("[", operands.split_off(..3).unwrap_or_default(), "]")?;
        }
        if !operands.is_empty() {
            self.enclosed("(", operands, ")")?;
        }
        self.op_attributes("", op)?;
        if !data.results.is_empty() {
            write!(self, " : {}", self.types(&data.results))?;
        } else if !data.regions.is_empty() {
            self.write_str(" : ()")?;
        }
        self.regions(op, EntryLabel::Shown)
    }

    /// What the op's kind holds, apart from what its result types say.
    fn payload(&mut self, op: Op) -> fmt::Result {
        let module = self.module;
        match &module[op].kind {
            OpKind::Size(size) | OpKind::Scatter(size) => write!(self, "<{size}>"),
            OpKind::Bind(symbol) => write!(self, "<{}>", Expr::from(*symbol)),
            OpKind::Require(fact) => {
                write!(self, "<{} {} {}, {}>", fact.lhs, fact.relation.keyword(), fact.rhs, Quoted(&fact.message))
            }
            OpKind::View(view) => {
                write!(self, "<{} -> ({})", Inputs(view.shape.len() as u32, 0), Commas(&view.map))?;
                if !view.valid.is_empty() {
                    let conditions = view.valid.iter().map(|valid| format!("{} in [0, {})", valid.value, valid.extent));
                    write!(self, " where {}", Commas(conditions))?;
                }
                self.write_char('>')
            }
            OpKind::Concat(axis) => write!(self, "<axis = {axis}>"),
            OpKind::Reduce(Reduction { axes, identities }) | OpKind::Scan(Reduction { axes, identities }) => {
                write!(self, "<axes = {axes:?}, identities = ")?;
                self.one_for_each_result(op, identities)?;
                self.write_char('>')
            }
            OpKind::Contract(Contraction { lhs, rhs, .. }) => write!(self, "<lhs = {lhs:?}, rhs = {rhs:?}>"),
            OpKind::Convolve(Convolution { strides, dilations, groups }) => {
                write!(self, "<strides = {strides:?}, dilations = {dilations:?}, groups = {groups}>")
            }
            OpKind::Attention(unweighted) => write!(self, "<unweighted = {}>", unweighted.keyword()),
            OpKind::Transform(transform) => {
                let element = module[op].results.first().map(|&result| module.ty(result).element());
                let row = |row: &Vec<u64>| {
                    format!("[{}]", Commas(row.iter().filter_map(|&bits| Some(Literal(element?, bits)))))
                };
                write!(self, "<axes = {:?}, matrix = [{}]>", transform.axes, Commas(transform.matrix.iter().map(row)))
            }
            OpKind::WorkgroupId(axis) | OpKind::LocalId(axis) => write!(self, "<{}>", axis.keyword()),
            OpKind::SubgroupReduce(combiner) => write!(self, "<{}>", combiner.keyword()),
            OpKind::MatrixLoad(layout) | OpKind::MatrixStore(layout) => {
                write!(self, "<{}_stride = {}>", if layout.is_column_major { "column" } else { "row" }, layout.stride)
            }
            OpKind::Dispatch(entry) | OpKind::DynamicDispatch(entry) => write!(self, " {entry}"),
            OpKind::StaticDispatch(entry, workload) => write!(self, " {entry}{workload:?}"),
            OpKind::CallImport(name) => write!(self, " @{}", Identifier(name)),
            OpKind::ComputeOffset(bytes) | OpKind::ComputeRange(bytes) => write!(self, "<element_bytes = {bytes}>"),
            OpKind::StaticCopy(CopyRange { source_offset, target_offset, length }) => {
                write!(self, "<from = {source_offset}, to = {target_offset}, length = {length}>")
            }
            OpKind::StaticFill(FillRange { ty, bits, offset, length }) => {
                write!(self, "<{ty} {}, offset = {offset}, length = {length}>", Literal(*ty, *bits))
            }
            _ => Ok(()),
        }
    }

    /// `[a, b]`, where each scalar has the element type of the result at its position.
    fn one_for_each_result(&mut self, op: Op, scalars: &[u64]) -> fmt::Result {
        let module = self.module;
        let typed = module[op].results.iter().zip(scalars);
        write!(self, "[{}]", Commas(typed.map(|(&result, &bits)| Literal(module.ty(result).element(), bits))))
    }
}
