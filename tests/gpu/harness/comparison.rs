//! Compares a model's results on a device with the reference evaluator's on the unoptimized IR.

use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Elements, Module, Op, OpKind};
use gridloom::lower_to_wgsl::to_naga;
use gridloom::{DeviceClass, Error, Gpu, Model, Options, Phase, Result, Target, Tensor};

use super::translations::check_translations;

/// The subgroups of hardware, from the narrowest that WebGPU allows. Lavapipe's have 8 lanes.
const SUBGROUP_SIZES: [u32; 3] = [4, 32, 64];

type Verdict = Result<(), Box<dyn std::error::Error>>;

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

/// A model, the inputs of some runs, and what they must give.
pub struct Comparison {
    model: Model,
    runs: Vec<Vec<Tensor>>,
    expected: Vec<Vec<Tensor>>,
    tolerances: Vec<Tolerance>,
}

impl Comparison {
    /// `tolerance` gets a result's position.
    pub fn new(model: Model, runs: Vec<Vec<Tensor>>, tolerance: impl Fn(usize) -> Tolerance) -> Result<Self> {
        let evaluate = |inputs: &Vec<Tensor>| {
            Evaluator::new(&model.compile_for(&Target::baseline(), Phase::Import, named(&model, inputs))?).run(inputs)
        };
        let expected = runs.iter().map(evaluate).collect::<Result<_>>()?;
        Ok(Self { tolerances: (0..model.outputs().len()).map(tolerance).collect(), model, runs, expected })
    }

    /// Says how the results of a run differ from the reference, if they do.
    pub fn judge(&self, run: usize, got: &[Tensor]) -> Result<(), String> {
        assert_eq!(got.len(), self.expected[run].len());
        got.iter().zip(&self.expected[run]).enumerate().try_for_each(|(position, (got, expected))| {
            let compared = self.tolerances[position].compare(&got.into(), &expected.into());
            compared.map_err(|failure| format!("run {run}, {}: {failure}", self.model.outputs()[position].name))
        })
    }

    /// Checks every run on `gpu`, that the first gives the same bits again, and the kernels in the evaluator.
    pub fn on(&self, gpu: &Gpu) -> Verdict {
        let mut results = run_model(&self.model, gpu, &[&self.runs[..], &self.runs[..1]].concat())?;
        let again = results.pop();
        results.iter().enumerate().try_for_each(|(run, got)| self.judge(run, got))?;
        if again.as_ref() != results.first() {
            return Err("run 0 gives other bits the second time".into());
        }
        let is_new = |&run: &usize| {
            let differs = |other: &Vec<Tensor>| other.iter().zip(&self.runs[run]).any(|(a, b)| a.shape() != b.shape());
            self.runs[..run].iter().all(differs)
        };
        (0..self.runs.len()).filter(is_new).try_for_each(|run| self.check_kernels(run, gpu.target()))
    }

    /// Checks the kernels for `target` with no device: their translations, and their results in the evaluator with the
    /// narrowest and the widest subgroups.
    pub fn without_device(&self, target: &Target) -> Verdict {
        translate(&self.model, target)?;
        let mut sizes = Vec::from(<[u32; 2]>::from(target.subgroup_sizes.unwrap_or((1, 1))));
        sizes.dedup();
        let mut cases = (0..self.runs.len()).flat_map(|run| sizes.iter().map(move |&lanes| (run, lanes)));
        cases.try_for_each(|(run, lanes)| self.evaluate_kernels(run, target, lanes, |_| true))
    }

    /// Lavapipe hides races, accesses out of bounds and reliance on its own subgroup size. The evaluator does not.
    fn check_kernels(&self, run: usize, target: &Target) -> Verdict {
        self.evaluate_kernels(run, target, target.subgroup_sizes.map_or(1, |(_, most)| most), |_| true)?;
        if target.subgroup_sizes.is_none() || target.class != DeviceClass::Hardware {
            return Ok(());
        }
        let uses_subgroups =
            |module: &Module| module.all_ops().into_iter().any(|op| module[op].kind.name().contains("subgroup"));
        SUBGROUP_SIZES.into_iter().zip(run..).try_for_each(|(lanes, turn)| {
            // Some devices have one size, and others choose for each pipeline.
            let mut target = target.clone();
            target.subgroup_sizes = Some(if turn % 2 == 0 { (lanes, lanes) } else { (lanes.div_ceil(8) * 4, 128) });
            self.evaluate_kernels(run, &target, lanes, uses_subgroups)
        })
    }

    /// Evaluates the kernels that a session would take for a run, if they are `wanted`.
    fn evaluate_kernels(&self, run: usize, target: &Target, lanes: u32, wanted: fn(&Module) -> bool) -> Verdict {
        let inputs = &self.runs[run];
        let evaluate = |module: &Module| {
            wanted(module).then(|| Evaluator::new(module).with_subgroup_size(lanes).run(inputs)).transpose()
        };
        let general = general_kernels(&self.model, target)?.filter(|_| !inputs.iter().any(Tensor::is_empty));
        let fitting = general.and_then(|module| {
            Some(evaluate(&module)).filter(|got| !got.as_ref().is_err_and(|error| is_unfit(&module, error)))
        });
        let got = match fitting {
            Some(got) => got,
            None => evaluate(&self.model.compile_for(target, Phase::Kernels, named(&self.model, inputs))?),
        };
        let context = format!("its kernels, evaluated with subgroups of {lanes}");
        let got = got.map_err(|error| format!("{context}: run {run}: {error}"))?;
        Ok(got.map_or(Ok(()), |got| self.judge(run, &got)).map_err(|failure| format!("{context}: {failure}"))?)
    }
}

/// Whether a run failed because its sizes break an assumption of the general program.
fn is_unfit(module: &Module, error: &Error) -> bool {
    let message = error.to_string();
    let is_cause = |op: Op| match &module[op].kind {
        OpKind::Require(fact) => message.ends_with(&*fact.message),
        OpKind::Assert(assertion) => message.ends_with(&**assertion),
        _ => false,
    };
    module.all_ops().into_iter().any(is_cause)
}

/// The kernels for any sizes, unless the model's structure depends on them.
fn general_kernels(model: &Model, target: &Target) -> Result<Option<Module>> {
    match model.compile(target, Phase::Kernels, &Options::default()) {
        Err(Error::Input(_)) => Ok(None),
        compiled => compiled.map(Some),
    }
}

fn named<'a>(model: &'a Model, inputs: &'a [Tensor]) -> impl Iterator<Item = (&'a str, &'a Tensor)> {
    model.inputs().iter().map(|input| input.name.as_str()).zip(inputs)
}

fn translate(model: &Model, target: &Target) -> Result<()> {
    if let Some(module) = general_kernels(model, target)? {
        for entry in module.entries() {
            check_translations(&to_naga(&module, entry, target)?);
        }
    }
    Ok(())
}

/// Runs `model` in one session on each list of inputs, and checks that its kernels translate for other back ends.
pub fn run_model(model: &Model, gpu: &Gpu, runs: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
    translate(model, gpu.target())?;
    let mut session = model.session_with(gpu, &Options::default().garbage())?;
    let run = |inputs: &Vec<Tensor>| Ok(session.run(named(model, inputs))?.into_iter().map(|(_, got)| got).collect());
    runs.iter().map(run).collect()
}
