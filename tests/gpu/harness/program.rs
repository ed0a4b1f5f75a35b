//! Tensor programs, run on every target and compared with the reference evaluator on the unoptimized IR.

use gridloom::ir::eval::Evaluator;
use gridloom::ir::expr::Symbol;
use gridloom::ir::{Builder, Elements, Expr, Module, OpKind, Port, ScalarType, Type, Value};
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Gpu, Model, Options, Phase, Result, Tensor};

use super::devices::{Device, devices};
use super::translations::check_translations;

pub fn shape<const N: usize>(sizes: [usize; N]) -> [Expr; N] {
    sizes.map(|size| Expr::from(size as i64))
}

pub fn tensor<const N: usize>(sizes: [usize; N], element: ScalarType) -> Type {
    Type::tensor(shape(sizes), element)
}

/// The size that a run gives as its `id`th.
pub fn symbol(id: u32) -> Expr {
    Symbol { id, can_be_zero: false }.into()
}

/// Whole numbers from -3 to 3. Sums of them are exact in any order, so a single wrong term shows.
pub fn random_elements(rng: &mut fastrand::Rng, element: ScalarType, shape: &[usize]) -> Elements {
    let values = std::iter::repeat_with(|| element.encode(rng.i8(-3..=3).into()));
    Elements::from_bits(element, shape, values.take(shape.iter().product()))
}

/// How far a float may be from the reference. Integers must be equal.
#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    /// A fraction of the largest magnitude in the tensor.
    OfLargest(f64),
}

impl Tolerance {
    pub const EXACT: Self = Self::Absolute(0.0);
    pub const F32: Self = Self::OfLargest(1e-5);
    pub const F16: Self = Self::OfLargest(4e-3);

    fn compare(self, got: &Elements, expected: &Elements) -> Result<(), String> {
        if got.ty() != expected.ty() {
            return Err(format!("it is a {}, not a {}", got.ty(), expected.ty()));
        }
        let ty = got.element();
        let magnitudes = expected.iter().map(|bits| ty.decode(bits).abs()).filter(|magnitude| magnitude.is_finite());
        let allowed = match self {
            Self::Absolute(allowed) => allowed,
            Self::OfLargest(fraction) => fraction * magnitudes.fold(0.0, f64::max),
        };
        let differs = |&(_, (got, expected)): &(usize, (u64, u64))| {
            let (a, b) = (ty.decode(got), ty.decode(expected));
            got != expected && !(ty.is_float() && ((a - b).abs() <= allowed || a.is_nan() && b.is_nan()))
        };
        let mut wrong = got.iter().zip(expected.iter()).enumerate().filter(differs);
        let Some((at, (a, b))) = wrong.next() else { return Ok(()) };
        let (a, b, others) = (ty.decode(a), ty.decode(b), wrong.count());
        Err(format!("element {at} of the {} is {a}, not {b} ± {allowed}, and {others} more are wrong", got.ty()))
    }
}

/// Runs `module` in one session on each list of inputs, and checks that its kernels translate for other back ends.
pub fn run_module(module: &Module, gpu: &Gpu, runs: &[Vec<Elements>]) -> Result<Vec<Vec<Elements>>> {
    let model = Model::from_module(module.clone())?;
    let scheduled = schedule(&model, gpu)?;
    for entry in scheduled.all_ops().into_iter().filter(|&op| matches!(scheduled[op].kind, OpKind::Entry(_))) {
        check_translations(&to_naga(&scheduled, entry, gpu.target())?);
    }
    let mut session = model.session(gpu)?;
    let run = |inputs: &Vec<Elements>| {
        let tensors = inputs.iter().map(|input| input.to_tensor(false)).collect::<Result<Vec<Tensor>>>()?;
        let outputs = session.run(model.inputs().iter().map(|input| input.name.as_str()).zip(&tensors))?;
        Ok(outputs.iter().map(|(_, output)| Elements::from(output)).collect())
    };
    runs.iter().map(run).collect()
}

/// A function of tensors, and the inputs of the runs that check it.
pub struct Program {
    pub module: Module,
    inputs: Vec<Type>,
    runs: Vec<Vec<Elements>>,
}

impl Program {
    pub fn new(inputs: &[Type], body: impl FnOnce(&mut Builder<'_>, &[Value]) -> Result<Vec<Value>>) -> Self {
        let mut module = Module::default();
        let (mut b, arguments) =
            Builder::function(&mut module, "main", inputs.iter().cloned().map(Port::from).collect());
        let results = body(&mut b, &arguments).unwrap();
        b.ret(&results, |_, _| {});
        Self { module, inputs: inputs.to_vec(), runs: Vec::new() }
    }

    /// Adds a run on random inputs, in which the symbols have these sizes.
    pub fn at(self, sizes: &[usize]) -> Self {
        let mut rng = fastrand::Rng::with_seed(self.runs.len() as u64);
        let size = |size: &Expr| size.evaluate(&[], &|symbol| Some(sizes[symbol.id as usize] as i64)).unwrap() as usize;
        let input =
            |ty: &Type| random_elements(&mut rng, ty.element(), &ty.shape().iter().map(size).collect::<Vec<_>>());
        let inputs = self.inputs.iter().map(input).collect();
        self.on(inputs)
    }

    /// Adds a run on these inputs.
    pub fn on(mut self, inputs: Vec<Elements>) -> Self {
        self.runs.push(inputs);
        self
    }

    /// Checks it on every target. Without runs of its own it gets two, so that the second finds buffers dirty.
    #[track_caller]
    pub fn check(self, tolerance: Tolerance) {
        let program = if self.runs.is_empty() { self.at(&[]).at(&[]) } else { self };
        if let Err(failure) = program.compare(devices(), |_| tolerance) {
            panic!("{failure}");
        }
    }

    /// Says how the first of `devices` that differs from the reference does so. `tolerance` gets a result's position.
    pub fn compare<'d>(
        &self,
        devices: impl IntoIterator<Item = &'d Device>,
        tolerance: impl Fn(usize) -> Tolerance,
    ) -> Result<(), String> {
        let expected: Vec<_> =
            self.runs.iter().map(|inputs| evaluate(Evaluator::new(&self.module), inputs).unwrap()).collect();
        let judge = |run: usize, got: &[Elements]| {
            assert_eq!(got.len(), expected[run].len());
            got.iter().zip(&expected[run]).enumerate().try_for_each(|(position, (got, expected))| {
                let compared = tolerance(position).compare(got, expected);
                compared.map_err(|failure| format!("run {run}, result {position}: {failure}"))
            })
        };
        let on_device = |gpu: &Gpu| -> Result<(), Box<dyn std::error::Error>> {
            let runs = run_module(&self.module, gpu, &self.runs)?;
            runs.iter().enumerate().try_for_each(|(run, got)| judge(run, got))?;

            // Lavapipe hides races and accesses out of bounds. The evaluator does not.
            let scheduled = schedule(&Model::from_module(self.module.clone())?, gpu)?;
            let (fewest, most) = gpu.target().subgroup_sizes.unwrap_or((1, 1));
            for (run, inputs) in self.runs.iter().enumerate() {
                let is_new = |other: &Vec<Elements>| other.iter().zip(inputs).any(|(a, b)| a.shape() != b.shape());
                if self.runs[..run].iter().all(is_new) {
                    let evaluator = Evaluator::new(&scheduled).with_subgroup_size([most, fewest][run % 2]);
                    let got =
                        evaluate(evaluator, inputs).map_err(|error| format!("run {run} of its kernels: {error}"))?;
                    judge(run, &got).map_err(|failure| format!("its kernels, evaluated: {failure}"))?;
                }
            }
            Ok(())
        };
        devices.into_iter().try_for_each(|device| {
            on_device(&device.gpu).map_err(|failure| format!("on {}: {failure}\n{}", device.name, self.module))
        })
    }
}

fn evaluate(mut evaluator: Evaluator<'_>, inputs: &[Elements]) -> Result<Vec<Elements>> {
    let tensors = inputs.iter().map(|input| input.to_tensor(false)).collect::<Result<Vec<_>>>()?;
    Ok(evaluator.run(&tensors)?.iter().map(Elements::from).collect())
}

fn schedule(model: &Model, gpu: &Gpu) -> Result<Module> {
    model.compile(gpu.target(), Phase::Kernels, &Options::default())
}
