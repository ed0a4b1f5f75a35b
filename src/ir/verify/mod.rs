//! The verifier. In a module that passes:
//!
//! - The top block holds only functions and executables, an executable only entry points, and their names differ.
//! - An op has the regions that its kind calls for, nested at most [`DEEPEST_NESTING`] deep. Only a function's has
//!   several blocks.
//! - Each block ends with a terminator that suits its op, and has no other. A branch stays in its region, and does not
//!   go to the first block.
//! - A value's definition comes before each use on every path, and no isolated op lies between them.
//! - Each op's operands, results and block arguments follow its type rule, and each symbol that it names exists.
//! - A kernel holds no op of the host, the host none of a kernel, and a region of a tensor op only scalar code.
//! - A kernel writes only to the bindings that it says it writes, and no dispatch binds one buffer both ways.
//! - A constant axis, offset or byte range lies inside a static shape.

mod control;
mod kernel;
mod matrices;
mod memory;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::op::{Ruling, ensure};
use super::{Block, Constant, Location, Module, Op, OpKind, Region, ScalarType, Trait, Type, Value};
use crate::Result;

/// How deep regions, and brackets in text, may nest. What walks them can then recurse.
pub const DEEPEST_NESTING: usize = 64;

/// Checks that `module` keeps the rules of the IR. The error names the first op that does not.
pub fn verify(module: &Module) -> Result<()> {
    find_fault(module).map_err(|Fault { op, reason }| match &module[op].location {
        Location::Text { .. } => module[op].location.invalid(reason),
        location => location.invalid(format!("{reason}\n  {}", module.op_text(op).lines().next().unwrap_or_default())),
    })
}

/// An op and the rule that it breaks.
pub(super) struct Fault {
    pub op: Op,
    pub reason: String,
}

pub(super) fn find_fault(module: &Module) -> Result<(), Fault> {
    let mut verifier =
        Verifier { module, symbols: FxHashMap::default(), seen_in: SecondaryMap::new(), defined: Vec::new() };
    verifier.declare_symbols(module.top(), None)?;
    module
        .ops(module.top())
        .try_for_each(|op| verifier.op(op, Context { isolation: 0, depth: 0, callable: op, level: Level::Host }))
}

struct Verifier<'m> {
    module: &'m Module,
    /// Functions and executables by name, and entry points by their executable's name and their own.
    symbols: FxHashMap<(Option<&'m str>, &'m str), Op>,
    /// For each value whose definition dominates the op at hand, the `isolation` that it is in.
    seen_in: SecondaryMap<Value, Option<u32>>,
    /// Those values, in order.
    defined: Vec<Value>,
}

/// What is around an op.
#[derive(Clone, Copy)]
struct Context {
    /// The number of isolated ops.
    isolation: u32,
    depth: usize,
    /// The innermost function or kernel.
    callable: Op,
    level: Level,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Host,
    Kernel,
    /// The region that gives a tensor op's elements.
    Element,
}

impl<'m> Verifier<'m> {
    fn fault(&self, op: Op, reason: impl std::fmt::Display) -> Fault {
        Fault { op, reason: format!("{}: {reason}", self.module[op].kind.name()) }
    }

    fn declare_symbols(&mut self, block: Block, executable: Option<&'m str>) -> Result<(), Fault> {
        let module = self.module;
        for op in module.ops(block) {
            let kind = &module[op].kind;
            let Some(name) = kind.symbol_name().filter(|_| matches!(kind, OpKind::Entry(_)) == executable.is_some())
            else {
                let allowed = if executable.is_some() {
                    "an executable holds only entry points"
                } else {
                    "a module holds only functions and executables"
                };
                return Err(self.fault(op, allowed));
            };
            if self.symbols.insert((executable, name), op).is_some() {
                return Err(self.fault(op, format_args!("@{name} is defined twice")));
            }
            self.region_shapes(op).map_err(|reason| self.fault(op, reason))?;
            if let OpKind::Executable(_) = kind {
                self.declare_symbols(module.body(op), Some(name))?;
            }
        }
        Ok(())
    }

    fn op(&mut self, op: Op, context: Context) -> Result<(), Fault> {
        let data = &self.module[op];
        self.operands_are_visible(op, context)
            .and_then(|()| self.region_shapes(op))
            .and_then(|()| self.placement(op, context))
            .and_then(|()| self.types(op, context))
            .map_err(|reason| self.fault(op, reason))?;
        let inner = Context {
            isolation: context.isolation + u32::from(data.kind.is_isolated()),
            depth: context.depth + 1,
            callable: if data.kind.symbol_name().is_some() { op } else { context.callable },
            level: match data.kind {
                OpKind::Entry(_) => Level::Kernel,
                OpKind::Func(_) | OpKind::Executable(_) | OpKind::DispatchRegion => Level::Host,
                _ if data.kind.is_isolated() => Level::Element,
                _ => context.level,
            },
        };
        data.regions.iter().try_for_each(|&region| self.region(region, inner))?;
        self.define(&data.results, context);
        Ok(())
    }

    fn define(&mut self, values: &[Value], context: Context) {
        values.iter().for_each(|&value| self.seen_in[value] = Some(context.isolation));
        self.defined.extend(values);
    }

    fn forget_since(&mut self, count: usize) {
        self.defined.drain(count..).for_each(|value| self.seen_in[value] = None);
    }

    fn region(&mut self, region: Region, context: Context) -> Result<(), Fault> {
        let module = self.module;
        let outside = self.defined.len();
        let (order, mut marks) = (module.dominator_order(region), Vec::new());
        for &(block, depth) in &order {
            if let Some(&mark) = marks.get(depth) {
                self.forget_since(mark);
            }
            marks.truncate(depth);
            marks.push(self.defined.len());
            self.block(block, context)?;
        }
        if order.len() < module[region].blocks.len() {
            // A block that nothing reaches sees all that the reachable ones define, and the others before it.
            let reachable: rustc_hash::FxHashSet<Block> = order.iter().map(|&(block, _)| block).collect();
            for &block in &reachable {
                self.define(&module[block].arguments, context);
                module.ops(block).for_each(|op| self.define(&module[op].results, context));
            }
            let mut unreachable = module[region].blocks.iter().filter(|block| !reachable.contains(block));
            unreachable.try_for_each(|&block| self.block(block, context))?;
        }
        self.forget_since(outside);
        Ok(())
    }

    fn block(&mut self, block: Block, context: Context) -> Result<(), Fault> {
        let module = self.module;
        let is_matrix = |&argument: &Value| module.ty(argument).matrix_role().is_some();
        if context.level != Level::Kernel && module[block].arguments.iter().any(is_matrix) {
            return Err(self.fault(context.callable, "only a kernel can hold a cooperative matrix"));
        }
        self.define(&module[block].arguments, context);
        module.ops(block).try_for_each(|op| self.op(op, context))?;
        let owner = module.owner(block).filter(|&owner| !matches!(module[owner].kind, OpKind::Executable(_)));
        match (owner, module[block].last) {
            (Some(_), Some(last)) if !module[last].kind.is_terminator() => {
                Err(self.fault(last, "it is last in its block, which must end with a terminator"))
            }
            (Some(owner), None) => Err(self.fault(owner, "one of its blocks is empty, and needs a terminator")),
            _ => Ok(()),
        }
    }

    fn operands_are_visible(&self, op: Op, context: Context) -> Ruling<()> {
        self.module[op].operands.iter().enumerate().try_for_each(|(position, &operand)| match self.seen_in[operand] {
            Some(isolation) if isolation == context.isolation => Ok(()),
            Some(_) => Err(format!("operand {position} comes from outside an isolated region; pass it as an argument")),
            None => Err(format!("operand {position} is not defined on every path to here")),
        })
    }

    fn region_shapes(&self, op: Op) -> Ruling<()> {
        let (kind, regions) = (&self.module[op].kind, &self.module[op].regions);
        let count = kind.region_count();
        ensure(regions.len() == count, || format!("it takes {count} regions, not {}", regions.len()))?;
        for (position, &region) in regions.iter().enumerate() {
            let fits = match (kind, self.module[region].blocks.len()) {
                (OpKind::Func(_), _) | (_, 1) => true,
                (OpKind::If, 0) => position == 1,
                _ => false,
            };
            ensure(fits, || "each of its regions must be one block".to_owned())?;
        }
        Ok(())
    }

    fn placement(&self, op: Op, context: Context) -> Ruling<()> {
        let module = self.module;
        let kind = &module[op].kind;
        let has = |wanted| kind.traits().contains(&wanted);
        ensure(context.depth < DEEPEST_NESTING, || format!("regions nest more than {DEEPEST_NESTING} deep"))?;
        ensure(!kind.is_terminator() || module.next(op).is_none(), || "it must be last in its block".to_owned())?;
        if kind.symbol_name().is_some() {
            let owner = module.block_of(op).and_then(|block| module.owner(block));
            let is_listed = owner.is_none_or(|owner| matches!(module[owner].kind, OpKind::Executable(_)));
            return ensure(is_listed, || "it cannot be nested in a function or a kernel".to_owned());
        }
        let mut values = module[op].operands.iter().chain(&module[op].results);
        let mut has_tensors = || values.any(|&value| module.ty(value).is_tensor());
        let reason = match context.level {
            Level::Host | Level::Element if has(Trait::Kernel) => "it can only be in a kernel",
            Level::Kernel if has(Trait::Host) => "it runs on the host, and cannot be in a kernel",
            Level::Kernel if has_tensors() => "a kernel works on memrefs, not tensors",
            Level::Element
                if has(Trait::Host)
                    || (has_tensors()
                        && !matches!(kind, OpKind::Constant(_) | OpKind::Extract | OpKind::TensorDim)) =>
            {
                "the region of a tensor op holds only scalar code"
            }
            _ => return Ok(()),
        };
        Err(reason.to_owned())
    }

    fn types(&self, op: Op, context: Context) -> Ruling<()> {
        let module = self.module;
        let data = &module[op];
        let (operands, results) = (module.types(&data.operands), module.types(&data.results));
        let site = Site { op, kind: &data.kind, operands: &operands, results: &results, context };
        if let Some(ruling) = Self::matrices(&site) {
            return ruling;
        }
        if let OpKind::Scalar(_) = data.kind {
            return site.by_type_rule();
        }
        if let OpKind::Constant(constant) = &data.kind {
            return site.constant(constant);
        }
        let reasons_about_sizes = data.kind.is_own() && data.kind.is_pure() && data.kind != OpKind::BufferConstant;
        let sized = if matches!(data.kind, OpKind::Dispatch(_)) { &[][..] } else { &operands };
        if reasons_about_sizes && let Some(ty) = sized.iter().chain(&results).find(|ty| ty.has_unnamed_sizes()) {
            return Err(format!("{ty} needs a symbol for each `?`, as in tensor<?xf32, #gl.sizes<s0>>"));
        }
        self.control(&site)
            .or_else(|| self.kernel(&site))
            .or_else(|| self.memory(&site))
            .unwrap_or_else(|| site.by_type_rule().and_then(|()| self.tensor_op(&site)))
    }

    /// The `index` constant that is operand `position` of `op`, if it is one.
    fn constant_operand(&self, op: Op, position: usize) -> Option<u64> {
        self.module.splat_bits(*self.module[op].operands.get(position)?)
    }
}

/// An op whose types are being checked.
struct Site<'a> {
    op: Op,
    kind: &'a OpKind,
    operands: &'a [Type],
    results: &'a [Type],
    context: Context,
}

impl Site<'_> {
    fn by_type_rule(&self) -> Ruling<()> {
        self.gives(&self.kind.result_types(self.operands, self.results.first().map(Type::element))?)
    }

    fn constant(&self, constant: &Constant) -> Ruling<()> {
        let fits = match (constant, self.results) {
            (Constant::Scalar(bits), [Type::Scalar(ty)]) => ty.wrap(*bits) == *bits,
            (Constant::Elements(elements), [ty]) if ty.is_ranked() && ty.memory_space().is_none() => {
                ty.element() == elements.element() && ty.static_shape().as_deref() == Some(elements.shape())
            }
            _ => false,
        };
        self.takes(&[])?;
        ensure(fits, || format!("its value is not of type {:?}", self.results))
    }

    fn takes(&self, expected: &[Type]) -> Ruling<()> {
        ensure(self.operands == expected, || format!("its operands must be {expected:?}, not {:?}", self.operands))
    }

    fn gives(&self, expected: &[Type]) -> Ruling<()> {
        ensure(self.results == expected, || format!("its results must be {expected:?}, not {:?}", self.results))
    }

    fn wrong_operands(&self, wanted: &str) -> Ruling<()> {
        Err(format!("it takes {wanted}, not {:?}", self.operands))
    }
}

const BOOL: Type = Type::Scalar(ScalarType::I1);

fn all_indices(types: &[Type]) -> bool {
    types.iter().all(|ty| *ty == Type::INDEX)
}
