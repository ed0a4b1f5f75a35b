//! Ops, blocks and regions, and the names of their values.

use std::collections::hash_map::Entry;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attribute::Entries;
use super::compound::{COMPOUND_OPS, expand};
use super::lexer::{Parsed, Token};
use super::{Origin, Parser};
use crate::ir::{AttributeData, Block, Builder, Location, OpKind, Position, Region, ScalarOp, Type, Value, Values};

/// `%name`, and which of the results of that name.
type ValueName<'t> = (&'t str, u32);

#[derive(Default)]
pub struct Scopes<'t> {
    /// Each value in scope, with the number of isolated regions around it.
    values: FxHashMap<ValueName<'t>, (Value, u32)>,
    /// Each definition in the open regions, with what it hides.
    definitions: Vec<(ValueName<'t>, Option<(Value, u32)>)>,
    isolation: u32,
    /// What stands in for each value that has been used and not yet defined.
    awaited: FxHashMap<ValueName<'t>, Operand>,
    /// The types that the uses of each stand-in state.
    stated: FxHashMap<Value, Vec<(usize, Type)>>,
    open_regions: Vec<Labels<'t>>,
}

/// The blocks of one region.
struct Labels<'t> {
    region: Region,
    /// Each block, with where it is first named unless it has been defined.
    blocks: FxHashMap<&'t str, (Block, Option<usize>)>,
    /// Each jump's target, the number of values that it passes, and its place.
    jumps: Vec<(Block, usize, usize)>,
}

/// A use of a value.
#[derive(Clone, Copy)]
pub struct Operand {
    pub value: Value,
    pub at: usize,
}

/// A block's argument, before the block is made.
pub struct Argument<'t> {
    pub name: &'t str,
    pub at: usize,
    pub ty: Type,
}

/// The parts of an op other than its kind.
#[derive(Default)]
pub struct Draft {
    pub operands: SmallVec<Operand, 4>,
    pub results: SmallVec<Type, 1>,
    pub regions: SmallVec<Region, 2>,
    pub attributes: Entries,
}

impl Draft {
    fn values(&self) -> Values {
        self.operands.iter().map(|operand| operand.value).collect()
    }
}

/// Each op's name, with the op itself if its name is all there is to it.
static OPS: LazyLock<FxHashMap<&str, Option<OpKind>>> = LazyLock::new(|| {
    let scalar = ScalarOp::ALL.iter().map(|&op| (op.name(), Some(op.into())));
    OpKind::DECLARATIONS.iter().map(|op| (op.name, op.kind.clone())).chain(scalar).collect()
});

impl<'t> Parser<'t> {
    pub(super) fn op(&mut self, block: Block) -> Parsed<()> {
        let mut names: SmallVec<(&str, u32, usize), 2> = SmallVec::new();
        while self.token == Token::Value {
            let (at, name) = (self.at, self.advance());
            names.push((name, if self.eat(":") { self.integer()? } else { 1 }, at));
            if !self.eat(",") {
                self.expect("=")?;
                break;
            }
        }
        let at = self.at;
        self.counted = self.counted.up_to(self.source, at);
        let location = Location::Text { file: self.file.clone(), line: self.counted.line, column: self.counted.column };
        let before = self.module[block].last;
        let results = match COMPOUND_OPS.contains(&self.text) {
            true => self.compound_op(Position::End(block), location)?,
            false => self.simple_op(Position::End(block), location)?,
        };
        let origin = self.origin()?;
        let mut next = before.map_or(self.module[block].first, |before| self.module.next(before));
        while let Some(op) = next {
            self.op_offsets[op] = at;
            match &origin {
                Origin::Nodes(nodes) => self.module.set_location(op, nodes.clone()),
                Origin::Alias(alias) => self.aliased_locations.push((op, alias)),
                Origin::Other => {}
            }
            next = self.module.next(op);
        }
        let named: usize = names.iter().map(|&(_, count, _)| count as usize).sum();
        if !names.is_empty() && named != results.len() {
            return self.fail(at, format!("this op has {} results, but {named} are named", results.len()));
        }
        let names = names.into_iter().flat_map(|(name, count, at)| (0..count).map(move |number| ((name, number), at)));
        names.zip(results).try_for_each(|((name, at), result)| self.define(name, at, result))
    }

    fn simple_op(&mut self, position: Position, location: Location) -> Parsed<Values> {
        let mut draft = Draft::default();
        let kind = self.op_body(&mut draft)?;
        let op = self.module.create(kind, &draft.values(), draft.results, location);
        self.module.place(op, position);
        draft.regions.into_iter().for_each(|region| self.module.attach_region(op, region));
        if !draft.attributes.is_empty() {
            let dictionary = self.module.intern(AttributeData::Dictionary(draft.attributes));
            self.module.set_attributes(op, Some(dictionary));
        }
        Ok(self.module[op].results.clone())
    }

    fn compound_op(&mut self, position: Position, location: Location) -> Parsed<Values> {
        let (at, name, mut draft) = (self.at, self.advance(), Draft::default());
        let types = self.compound_operands(name, &mut draft)?;
        match expand(Builder { module: &mut self.module, position, location }, name, &draft.values(), &types) {
            Some(results) => Ok(results.into()),
            None => self.fail(at, format!("Gridloom has no {name} on {types:?}")),
        }
    }

    fn op_body(&mut self, draft: &mut Draft) -> Parsed<OpKind> {
        let (at, is_generic) = (self.at, self.token == Token::String);
        if !is_generic && self.token != Token::Word {
            return self.expected("an op");
        }
        let written = self.name()?;
        let found = OPS.get_key_value(&*written).or_else(|| OPS.get_key_value(&*format!("func.{written}")));
        let Some((&name, plain)) = found else {
            return self.fail(at, format!("there is no op `{written}` (docs/ir-reference.md lists them all)"));
        };
        match plain.clone() {
            plain if is_generic => self.generic_op(name, at, plain, draft),
            Some(OpKind::Scalar(scalar)) => self.scalar_op(scalar, draft),
            plain if OpKind::is_own_name(name) => self.own_op(name, plain, draft),
            plain => self.upstream_op(name, plain, draft),
        }
    }

    fn define(&mut self, name: ValueName<'t>, at: usize, value: Value) -> Parsed<()> {
        let scopes = &mut self.scopes;
        let hidden = scopes.values.insert(name, (value, scopes.isolation));
        if hidden.is_some_and(|(_, isolation)| isolation == scopes.isolation) {
            return self.fail(at, format!("{} is defined twice", name.0));
        }
        scopes.definitions.push((name, hidden));
        if !scopes.awaited.is_empty()
            && let Some(stand_in) = scopes.awaited.remove(&name)
        {
            self.module.replace_uses(stand_in.value, value);
            for (at, ty) in self.scopes.stated.remove(&stand_in.value).unwrap_or_default() {
                self.has_type(Operand { value, at }, &ty)?;
            }
        }
        Ok(())
    }

    pub(super) fn operand(&mut self) -> Parsed<Operand> {
        let at = self.at;
        let mut name = (self.take(Token::Value, "a value")?, 0);
        if let Some(number) = self.text.strip_prefix('#').and_then(|digits| digits.parse().ok()) {
            name.1 = number;
            self.advance();
        }
        if let Some(&(value, _)) = self.scopes.values.get(&name) {
            return Ok(Operand { value, at });
        }
        let stand_in = self.scopes.awaited.entry(name).or_insert_with(|| {
            let detached = self.module.create(OpKind::Yield, &[], [Type::INDEX], Location::Unknown);
            self.scopes.stated.insert(self.module[detached].results[0], Vec::new());
            Operand { value: self.module[detached].results[0], at }
        });
        Ok(Operand { value: stand_in.value, at })
    }

    /// Adds one operand to `draft`.
    pub(super) fn one_operand(&mut self, draft: &mut Draft) -> Parsed<Operand> {
        self.operand().inspect(|&operand| draft.operands.push(operand))
    }

    /// Adds a list of operands to `draft`, and returns their number.
    pub(super) fn operands(&mut self, open: &str, close: &str, draft: &mut Draft) -> Parsed<usize> {
        Ok(self.enclosed(open, close, |parser| parser.one_operand(draft).map(drop))?.len())
    }

    /// Checks a type that the text states.
    pub(super) fn has_type(&mut self, operand: Operand, stated: &Type) -> Parsed<()> {
        if let Some(later) = self.scopes.stated.get_mut(&operand.value) {
            later.push((operand.at, stated.clone()));
            return Ok(());
        }
        match self.module.ty(operand.value) {
            ty if ty == stated => Ok(()),
            ty => self.fail(operand.at, format!("this value has type {ty}, but is used as {stated}")),
        }
    }

    /// Checks the types that the text states at `at`.
    pub(super) fn have_types(&mut self, operands: &[Operand], at: usize, stated: &[Type]) -> Parsed<()> {
        if operands.len() != stated.len() {
            return self.fail(at, format!("there are {} operands, but {} types", operands.len(), stated.len()));
        }
        operands.iter().zip(stated).try_for_each(|(&operand, ty)| self.has_type(operand, ty))
    }

    /// `%name`, whose type comes later.
    pub(super) fn argument_name(&mut self) -> Parsed<Argument<'t>> {
        Ok(Argument { at: self.at, name: self.take(Token::Value, "an argument")?, ty: Type::INDEX })
    }

    /// `%name: type`
    pub(super) fn argument(&mut self) -> Parsed<Argument<'t>> {
        let named = self.argument_name()?;
        self.expect(":")?;
        Ok(Argument { ty: self.ty()?, ..named })
    }

    /// The block that the next token names.
    pub(super) fn successor(&mut self) -> Parsed<Block> {
        let at = self.at;
        let label = self.take(Token::Label, "a block")?;
        let Some(labels) = self.scopes.open_regions.last_mut() else {
            return self.fail(at, "a branch must be in a function");
        };
        Ok(labels.blocks.entry(label).or_insert_with(|| (self.module.add_block(labels.region, []), Some(at))).0)
    }

    /// Notes that the jump at `at` passes `count` values, since its op does not keep that.
    pub(super) fn passes(&mut self, target: Block, count: usize, at: usize) {
        self.scopes.open_regions.last_mut().into_iter().for_each(|labels| labels.jumps.push((target, count, at)));
    }

    /// A region of an op like `kind`. Its first block takes `arguments`, or else those of its label.
    pub(super) fn region(&mut self, kind: &OpKind, arguments: Vec<Argument<'t>>) -> Parsed<Region> {
        let (region, outside) = (self.module.new_region(), self.scopes.definitions.len());
        self.scopes.isolation += u32::from(kind.is_isolated());
        self.scopes.open_regions.push(Labels { region, blocks: FxHashMap::default(), jumps: Vec::new() });
        let start = self.at;
        let blocks = self.within("{", "}", |parser| parser.blocks(region, arguments))?;
        if let Some(terminator) = kind.implied_terminator()
            && let [block] = blocks[..]
            && self.module[block].last.is_none_or(|last| !self.module[last].kind.is_terminator())
        {
            let op = self.module.create(terminator, &[], [], Location::Unknown);
            self.module.place(op, Position::End(block));
            self.op_offsets[op] = start;
        }
        self.module.order_blocks(region, blocks);
        self.scopes.isolation -= u32::from(kind.is_isolated());
        for (name, hidden) in self.scopes.definitions.drain(outside..).rev() {
            _ = match hidden {
                Some(hidden) => self.scopes.values.insert(name, hidden),
                None => self.scopes.values.remove(&name),
            };
        }
        self.close_region().map(|()| region)
    }

    fn blocks(&mut self, region: Region, arguments: Vec<Argument<'t>>) -> Parsed<SmallVec<Block, 1>> {
        let mut blocks = SmallVec::new();
        if self.token != Token::Label || !arguments.is_empty() {
            blocks.push(self.module.add_block(region, []));
            self.fill_block(blocks[0], arguments)?;
        }
        while self.token == Token::Label {
            let (at, label) = (self.at, self.text);
            let block = self.successor()?;
            let entry = self.scopes.open_regions.last_mut().map(|labels| labels.blocks.entry(label));
            if let Some(Entry::Occupied(mut entry)) = entry
                && entry.get_mut().1.take().is_none()
            {
                return self.fail(at, format!("{label} is defined twice"));
            }
            let argument = |parser: &mut Self| parser.argument().and_then(|argument| parser.origin().map(|_| argument));
            let arguments = if self.text == "(" { self.enclosed("(", ")", argument)? } else { Vec::new() };
            self.expect(":")?;
            blocks.push(block);
            self.fill_block(block, arguments)?;
        }
        Ok(blocks)
    }

    fn fill_block(&mut self, block: Block, arguments: Vec<Argument<'t>>) -> Parsed<()> {
        for Argument { name, at, ty } in arguments {
            let value = self.module.add_argument(block, ty);
            self.define((name, 0), at, value)?;
        }
        while self.text != "}" && !matches!(self.token, Token::Label | Token::End) {
            self.op(block)?;
        }
        Ok(())
    }

    fn close_region(&mut self) -> Parsed<()> {
        let Some(labels) = self.scopes.open_regions.pop() else { return Ok(()) };
        if let Some((at, label)) = labels.blocks.iter().filter_map(|(label, &(_, at))| Some((at?, label))).min() {
            return self.fail(at, format!("there is no block {label} in this region"));
        }
        for (target, count, at) in labels.jumps {
            let takes = self.module[target].arguments.len();
            if takes != count {
                return self.fail(at, format!("this block takes {takes} arguments, not {count}"));
            }
        }
        let undefined = self.scopes.awaited.iter().map(|(name, operand)| (operand.at, name.0));
        match self.scopes.open_regions.is_empty().then(|| undefined.min()).flatten() {
            Some((at, name)) => self.fail(at, format!("{name} is not defined")),
            None => Ok(()),
        }
    }
}
