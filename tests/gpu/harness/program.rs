//! Tensor programs, run on every target and compared with the reference evaluator on the unoptimized IR.

use gridloom::ir::expr::Symbol;
use gridloom::ir::{Builder, Elements, Expr, Module, Port, ScalarType, Type, Value};
use gridloom::lower_to_wgsl::tunables;
use gridloom::{Gpu, Model, Options, Phase, Result, Target, Tensor};

use super::comparison::{Comparison, Tolerance, run_model};
use super::devices::{Device, devices};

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

/// Runs `module` in one session on each list of inputs, and checks that its kernels translate for other back ends.
pub fn run_module(module: &Module, gpu: &Gpu, runs: &[Vec<Elements>]) -> Result<Vec<Vec<Elements>>> {
    let outputs = run_model(&Model::from_module(module.clone())?, gpu, &tensors(runs))?;
    Ok(outputs.iter().map(|outputs| outputs.iter().map(Elements::from).collect()).collect())
}

fn tensors(runs: &[Vec<Elements>]) -> Vec<Vec<Tensor>> {
    runs.iter().map(|inputs| inputs.iter().map(|input| input.to_tensor(false).unwrap()).collect()).collect()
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
        program.check_on(devices(), tolerance);
    }

    /// Checks its runs on these devices.
    #[track_caller]
    pub fn check_on<'d>(&self, devices: impl IntoIterator<Item = &'d Device>, tolerance: Tolerance) {
        assert!(!self.runs.is_empty());
        if let Err(failure) = self.compare(devices, |_| tolerance) {
            panic!("{failure}");
        }
    }

    /// Checks its runs on the kernels for `target`, with no device.
    #[track_caller]
    pub fn check_without_device(&self, target: &Target, tolerance: Tolerance) {
        assert!(!self.runs.is_empty());
        let model = Model::from_module(self.module.clone()).unwrap();
        if let Err(failure) = Comparison::new(model, tensors(&self.runs), |_| tolerance).unwrap().without_device(target)
        {
            panic!("on {target:?} with {:?}: {failure}\n{}", Vec::from_iter(target.winners.iter()), self.module);
        }
    }

    pub fn compile(&self, target: &Target, phase: Phase) -> Module {
        Model::from_module(self.module.clone()).unwrap().compile(target, phase, &Options::default()).unwrap()
    }

    /// `target` with each candidate that tuning would try for this program, and that candidate's label.
    pub fn candidates(&self, target: &Target) -> Vec<(String, Target)> {
        let with = |key: u64, label: String| {
            let mut target = target.clone();
            target.winners.set(key, vec![label.clone()]);
            (label, target)
        };
        let kernels = tunables(&self.compile(target, Phase::Dispatch), target).unwrap().into_iter();
        kernels
            .flat_map(|kernel| kernel.parameters.concat().into_iter().map(move |label| with(kernel.key, label)))
            .collect()
    }

    /// Says how the first of `devices` that differs from the reference does so. `tolerance` gets a result's position.
    pub fn compare<'d>(
        &self,
        devices: impl IntoIterator<Item = &'d Device>,
        tolerance: impl Fn(usize) -> Tolerance,
    ) -> Result<(), String> {
        let comparison =
            Comparison::new(Model::from_module(self.module.clone()).unwrap(), tensors(&self.runs), &tolerance);
        let comparison = comparison.unwrap();
        devices.into_iter().try_for_each(|device| {
            comparison.on(&device.gpu).map_err(|failure| format!("on {}: {failure}\n{}", device.name, self.module))
        })
    }
}
