//! Branches and loops over items, as `scf` ops on tensors.
//!
//! A loop's body is first imported as if nothing that it carries changed, and then again with what did change left
//! open, until the [`Form`]s that go in are those that come out.

use super::form::Form;
use super::{Array, Emitter, Handle, Item, Sequence};
use crate::ir::expr::Symbol;
use crate::ir::{Block, Expr, Op, OpKind, Type, Value};
use crate::onnx::{ImportError, Result};
use crate::{DType, Error};

/// The most iterations that are imported one by one, for a body that cannot be imported once for all.
const MOST_UNROLLED: i64 = 256;

/// The most bodies that one import may go through. Nested loops multiply their attempts.
const MOST_BODIES: u32 = 1 << 14;

/// What a size is taken to be, in guessing which way a branch usually goes.
const TYPICAL_SIZE: i64 = 1 << 10;

type Items<'e> = Vec<Item<'e>>;

impl Emitter {
    /// What `arm(true)` or `arm(false)` gives, as the only element of `condition` says.
    pub fn branch<'e>(&'e self, condition: Array<'e>, arm: impl Fn(bool) -> Result<Items<'e>>) -> Result<Items<'e>> {
        let condition = condition.single().cast(DType::Bool);
        let on_sizes = condition.known_size();
        self.check()?;
        if let Some(holds) = on_sizes.as_ref().and_then(Expr::as_constant) {
            return arm(holds != 0);
        }
        let (flag, mut broken) = (condition.host_flag(), None);
        let error = match self.attempt(OpKind::If, |op| self.both_arms(op, flag, &arm, &mut broken)) {
            Ok(results) => return Ok(results),
            Err(error) => error,
        };
        // The arms differ in rank, or one does not fit these sizes. That is how exporters branch on a shape, and then a
        // program covers one arm only.
        let (taken, reason) = match (broken, error) {
            (Some(arm), ImportError::Failed(error @ Error::Invalid { .. })) => (!arm, error.to_string()),
            (_, error) => match on_sizes.as_ref().and_then(|holds| holds.evaluate(&[], &|_| Some(TYPICAL_SIZE))) {
                Some(holds) => (holds != 0, "its branches differ too much for a run to choose between them".into()),
                None if condition.depends_on_data() => return Err(error),
                None => return arm(condition.single_integer()? != 0),
            },
        };
        if taken { flag } else { !flag }.assert(&reason);
        arm(taken)
    }

    /// Completes the `scf.if` that is `op`. If an arm cannot be imported, says which is `broken`.
    fn both_arms<'e>(
        &'e self,
        op: Op,
        flag: Array,
        arm: impl Fn(bool) -> Result<Items<'e>>,
        broken: &mut Option<bool>,
    ) -> Result<Items<'e>> {
        let (horizon, mut arms) = (self.new_size(), Vec::new());
        self.module.borrow_mut().set_operands(op, &[flag.value]);
        for taken in [true, false] {
            let block = self.module.borrow_mut().add_body(op, []);
            arms.push((block, self.inside(block, || arm(taken)).inspect_err(|_| *broken = Some(taken))?));
        }
        let forms = self.join(&forms_of(&arms[0].1, horizon), &forms_of(&arms[1].1, horizon))?;
        for (block, items) in arms {
            self.inside(block, || self.end_with(OpKind::ScfYield, Vec::new(), &forms, &items))?;
        }
        self.results(op, &forms)
    }

    /// Makes `state` what `body` makes of it and of the iteration's number, at most `count` times, and while its first
    /// item, a flag, is true.
    pub fn repeat<'e>(
        &'e self,
        count: Option<&Expr>,
        mut state: Items<'e>,
        body: impl Fn(&Expr, Items<'e>) -> Result<Items<'e>>,
    ) -> Result<Items<'e>> {
        let is_short = count.is_some_and(|count| count.is_at_most(MOST_UNROLLED));
        let (mut done, mut failure) = (0, None);
        loop {
            let (holds, left) = (self.flag_of(&state)?.known_size(), count.map(|count| count - done));
            if done > 0 && (holds == Some(0.into()) || left == Some(0.into())) {
                return Ok(state);
            }
            let must_run = holds == Some(1.into()) && left.as_ref().is_none_or(|left| (left - 1).is_nonnegative());
            // A first iteration that stands alone may change a rank, or broadcast a size of 1.
            let can_peel = must_run && (done == 0 || is_short);
            if !can_peel || (done <= 1 && left != Some(1.into())) {
                let shifted = |counter: &Expr, state| body(&(counter + done), state);
                match self.settle(left.as_ref(), &state, can_peel && done == 0, shifted) {
                    Ok(Some(state)) => return Ok(state),
                    Ok(None) => {}
                    Err(error) if can_peel => failure = Some(error),
                    Err(error) => return Err(failure.unwrap_or(error)),
                }
            }
            self.count_body()?;
            state = body(&done.into(), state)?;
            done += 1;
        }
    }

    /// The same for a body that gives `outputs` tensors after the state. The result has each of those stacked.
    pub fn collect<'e>(
        &'e self,
        count: Option<&Expr>,
        mut state: Items<'e>,
        outputs: usize,
        body: impl Fn(&Expr, Items<'e>) -> Result<Items<'e>>,
    ) -> Result<Items<'e>> {
        let carried = state.len();
        state.extend(vec![Sequence::Listed(Vec::new()).into(); outputs]);
        let mut state = self.repeat(count, state, |counter, mut state| {
            let lists = state.split_off(carried);
            let mut next = body(counter, state)?;
            for (output, list) in next.iter_mut().skip(carried).zip(lists) {
                let one = Sequence::Listed(vec![self.tensor(output)?]);
                *output = self.sequence(&list)?.chain(&one, self)?.into();
            }
            Ok(next)
        })?;
        let ran_to_the_end = self.flag_of(&state)?.known_size() == Some(1.into());
        for list in &mut state[carried..] {
            let stack = self.sequence(list)?.stack(self)?;
            *list = count.filter(|_| ran_to_the_end).map_or(stack, |count| stack.with_length(count)).into();
        }
        Ok(state)
    }

    /// The same on tensors, and exactly `count` times.
    pub fn scan<'e>(
        &'e self,
        count: &Expr,
        state: &[Array<'e>],
        outputs: usize,
        body: impl Fn(&Expr, &[Array<'e>]) -> Result<Vec<Array<'e>>>,
    ) -> Result<Vec<Array<'e>>> {
        let always = self.number(DType::Bool, 1.0);
        let items = |tensors: &[Array<'e>]| [always].iter().chain(tensors).copied().map(Item::from).collect();
        let step = |counter: &Expr, state: Items<'e>| Ok(items(&body(counter, &self.tensors(&state[1..])?)?));
        self.tensors(&self.collect(Some(count), items(state), outputs, step)?[1..])
    }

    /// Builds a loop, unless it `may_decline` and a first iteration on its own would keep a size of 1 known.
    fn settle<'e>(
        &'e self,
        count: Option<&Expr>,
        first: &[Item<'e>],
        may_decline: bool,
        body: impl Fn(&Expr, Items<'e>) -> Result<Items<'e>>,
    ) -> Result<Option<Items<'e>>> {
        let horizon = self.new_size();
        let mut forms = forms_of(first, horizon);
        loop {
            let is_steady = matches!(&forms[0], Form::Tensor { numbers: Some(flag), .. } if *flag == [Some(1.into())]);
            let (zero, one) = (self.index(&0.into()).value, self.index(&1.into()).value);
            let end = count.map(|count| self.index(count));
            let (kind, mut operands) = match end {
                Some(end) if is_steady => (OpKind::For, vec![zero, end.value, one]),
                _ => (OpKind::While, vec![zero]),
            };
            self.pack(&forms, first, &mut operands)?;
            let mut wider = Vec::new();
            let op = self.attempt(kind.clone(), |op| {
                self.module.borrow_mut().set_operands(op, &operands);
                if kind == OpKind::While {
                    self.loop_test(op, &forms, end)?;
                }
                self.loop_region(op, &forms, |counter, state| {
                    // Saying that it is below the count lets slices at it be proved whole.
                    let number = counter.bound_size();
                    let number = count.map_or(number.clone(), |count| number.lesser(count.greater(1) - 1));
                    let next = body(&number, state)?;
                    wider = self.join(&forms, &forms_of(&next, horizon))?;
                    let counters = if kind == OpKind::While { vec![(counter + 1).value] } else { Vec::new() };
                    if wider == forms { self.end_with(OpKind::ScfYield, counters, &forms, &next) } else { Ok(()) }
                })?;
                Ok(op)
            })?;
            if wider == forms && is_steady && count.is_none() {
                self.module.borrow_mut().erase(op);
                return Err(self.invalid("the loop never ends"));
            } else if wider == forms {
                return self.results(op, &forms).map(Some);
            }
            self.module.borrow_mut().erase(op);
            if may_decline && forms.iter().zip(&wider).any(|(form, wider)| form.loses_a_one(wider)) {
                return Ok(None);
            }
            forms = wider;
        }
    }

    /// Gives the `scf.while` that is `op` its first region, which passes on all that it takes.
    fn loop_test(&self, op: Op, forms: &[Form], end: Option<Array>) -> Result<()> {
        self.module.borrow_mut().add_result(op, Type::INDEX);
        self.loop_region(op, forms, |counter, state| {
            let flag = self.flag_of(&state)?.host_flag();
            let flag = end.map_or(flag, |end| flag & counter.less(end));
            self.build(|builder| {
                let operands = [&[flag.value], &builder.module[builder.block()].arguments[..]].concat();
                builder.push(OpKind::Condition, &operands, []);
            });
            Ok(())
        })
    }

    /// Gives a loop a region that takes a counter and items of these forms.
    fn loop_region<'e>(
        &'e self,
        op: Op,
        forms: &[Form],
        fill: impl FnOnce(Array<'e>, Items<'e>) -> Result<()>,
    ) -> Result<()> {
        let block = self.module.borrow_mut().add_body(op, []);
        let define = |ty| self.module.borrow_mut().add_argument(block, ty);
        let counter = self.array(Handle { value: define(Type::INDEX), unsigned: true });
        self.inside(block, || {
            fill(counter, forms.iter().map(|form| form.unpack(self, &define)).collect::<Result<_>>()?)
        })
    }

    fn flag_of<'e>(&self, state: &[Item<'e>]) -> Result<Array<'e>> {
        let flag = state.first().ok_or_else(|| self.invalid("its body gives no condition"))?;
        Ok(self.tensor(flag)?.single().cast(DType::Bool))
    }

    /// Adds an op for `complete` to fill, and takes it out again if that fails.
    fn attempt<T>(&self, kind: OpKind, complete: impl FnOnce(Op) -> Result<T>) -> Result<T> {
        self.check()?;
        let op = self.build(|builder| builder.push(kind, &[], []));
        complete(op).inspect_err(|_| self.module.borrow_mut().erase(op))
    }

    /// Builds in `block`. What is assumed there does not hold elsewhere, since it may never run.
    fn inside<T>(&self, block: Block, build: impl FnOnce() -> Result<T>) -> Result<T> {
        self.count_body()?;
        let (cursor, assumptions) = (self.cursor.borrow().clone(), self.assumptions.borrow().clone());
        self.cursor.borrow_mut().0 = block;
        let result = build();
        self.cursor.replace(cursor);
        self.assumptions.replace(assumptions);
        self.check().and(result)
    }

    fn count_body(&self) -> Result<()> {
        self.bodies.set(self.bodies.get() + 1);
        if self.bodies.get() > MOST_BODIES {
            return Err(self.limit(format!("branches and loops take more than {MOST_BODIES} passes to import")));
        }
        Ok(())
    }

    fn join(&self, a: &[Form], b: &[Form]) -> Result<Vec<Form>> {
        if a.len() != b.len() {
            return Err(self.invalid("a subgraph has the wrong number of outputs"));
        }
        a.iter().zip(b).map(|(a, b)| a.join(b, self)).collect()
    }

    fn pack(&self, forms: &[Form], items: &[Item], values: &mut Vec<Value>) -> Result<()> {
        forms.iter().zip(items).try_for_each(|(form, item)| form.pack(Some(item), self, values))
    }

    fn end_with(&self, terminator: OpKind, mut values: Vec<Value>, forms: &[Form], items: &[Item]) -> Result<()> {
        self.pack(forms, items, &mut values)?;
        self.build(|builder| builder.push(terminator, &values, []));
        Ok(())
    }

    fn results(&self, op: Op, forms: &[Form]) -> Result<Items<'_>> {
        forms.iter().map(|form| form.unpack(self, &|ty| self.module.borrow_mut().add_result(op, ty))).collect()
    }
}

fn forms_of(items: &[Item], horizon: Symbol) -> Vec<Form> {
    items.iter().map(|item| Form::of(item, horizon)).collect()
}

impl Array<'_> {
    /// This flag of rank 0 as a scalar of the host, which waits for the device unless sizes decide it.
    fn host_flag(self) -> Self {
        self.known_size().map_or_else(|| self.at(&[]), |holds| self.emitter.index(&holds).differs(0))
    }

    /// The same tensor, whose first size is known to equal `length`.
    fn with_length(self, length: &Expr) -> Self {
        let ty = self.ty().with_shape(super::replaced(&self.shape(), 0, [length.clone()]));
        self.with_value(self.emitter.build(|builder| {
            let cast = builder.push(OpKind::TensorCast, &[self.value], [ty]);
            builder.folded(cast)[0]
        }))
    }
}
