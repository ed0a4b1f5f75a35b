//! The test cases in `cases/`. A file holds several, between lines of `// -----`, and each says what it expects:
//!
//! | comment | meaning |
//! |---|---|
//! | `// error: TEXT` | parsing fails on this line, with `TEXT` in the message |
//! | `// passes: A, B` | runs these passes, in this case and the file's later ones |
//! | `// error after passes: TEXT` | what the passes leave does not verify |
//! | `// check: TEXT` | the printed result has `TEXT`, after what the last check found |
//! | `// absent: TEXT` | it has no `TEXT` at all |
//! | `// folds` | it has only constants and a return |
//! | `// run: CONSTANTS => CONSTANTS` | `@main` gives these, in the evaluator at every phase and on the device |
//! | `// run: CONSTANTS => fails: TEXT` | it fails there |
//! | `// evaluate: ..` | the same in the evaluator alone, before and after the passes |
//!
//! Every valid case must also print as text that parses and prints the same.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use gridloom::ir::eval::Evaluator;
use gridloom::ir::{Elements, Module, verify};
use gridloom::{Gpu, Model, Options, Phase, Tensor, passes};

static GPU: LazyLock<Gpu> = LazyLock::new(|| {
    crate::validation::watch();
    Gpu::new().unwrap_or_else(|error| panic!("{error}"))
});

pub struct Case {
    /// The file and the line where it starts.
    pub place: String,
    pub text: String,
    passes: String,
}

/// The cases of `cases/NAME.mlir`.
pub fn cases(name: &str) -> Vec<Case> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/ir/cases/{name}.mlir"));
    let (mut line, mut passes) = (1, String::new());
    let case = |text: &str| {
        let mut case = Case { place: format!("{name}.mlir:{line}"), text: text.to_owned(), passes: String::new() };
        passes = case.directives("passes").last().unwrap_or(&passes).to_owned();
        case.passes = passes.clone();
        line += text.matches('\n').count();
        case
    };
    std::fs::read_to_string(path).unwrap().split("// -----").map(case).collect()
}

impl Case {
    fn directives(&self, name: &str) -> impl Iterator<Item = &str> {
        let marker = format!("// {name}:");
        self.text.lines().filter_map(move |line| Some(line.split_once(&marker)?.1.trim()))
    }

    pub fn test(&self) -> Result<()> {
        if let Some(expected) = self.directives("error").next() {
            return self.is_rejected(expected);
        }
        let original = Module::parse(&self.text)?;
        let mut module = original.clone();
        for pass in self.passes.split(',').map(str::trim) {
            match pass {
                "canonicalize" => passes::canonicalize(&mut module),
                "cse" => passes::cse(&mut module),
                "inline" => passes::inline(&mut module),
                "symbol-dce" => passes::drop_unreached_functions(&mut module),
                "name-sizes" => passes::name_sizes(&mut module)?,
                _ => ensure!(pass.is_empty(), "there is no pass {pass}"),
            }
        }
        if let Some(expected) = self.directives("error after passes").next() {
            return fails_with(verify(&module), expected);
        }
        verify(&module)?;
        round_trip(&original)?;
        let printed = round_trip(&module)?;
        self.matches(&printed).with_context(|| format!("in\n{printed}"))?;
        for line in self.directives("run").chain(self.directives("evaluate")) {
            for module in [&original, &module] {
                gives(line, |inputs| Evaluator::new(module).run(inputs)).context("in the evaluator")?;
            }
        }
        self.directives("run").try_for_each(|line| runs_at_every_phase(line, &original))
    }

    fn is_rejected(&self, expected: &str) -> Result<()> {
        let Err(error) = Module::parse(&self.text) else { bail!("it parses, but should fail with {expected:?}") };
        let (message, line) =
            (error.to_string(), self.text.lines().take_while(|line| !line.contains("// error:")).count() + 1);
        let first_line = message.lines().next().unwrap_or_default();
        ensure!(
            first_line.starts_with(&format!("<text>:{line}:")) && first_line.contains(expected),
            "wrong error: {message}"
        );
        Ok(())
    }

    fn matches(&self, printed: &str) -> Result<()> {
        let mut rest = printed;
        for expected in self.directives("check") {
            rest = rest.split_once(expected).with_context(|| format!("{expected:?} is missing"))?.1;
        }
        for text in self.directives("absent") {
            ensure!(!printed.contains(text), "{text:?} is there");
        }
        let is_folded =
            printed.lines().all(|line| line.contains("arith.constant") || line.contains("func.") || line == "}");
        ensure!(is_folded || !self.text.lines().any(|line| line == "// folds"), "something is not folded");
        Ok(())
    }
}

/// Checks that the module's text parses and prints the same, and returns it.
pub fn round_trip(module: &Module) -> Result<String> {
    let text = module.to_text();
    let again = Module::parse(&text).with_context(|| format!("in\n{text}"))?.to_text();
    ensure!(again == text, "this text:\n{text}\nparses and prints as:\n{again}");
    Ok(text)
}

fn runs_at_every_phase(line: &str, module: &Module) -> Result<()> {
    let model = Model::from_module(module.clone())?;
    for phase in [Phase::Optimized, Phase::Dispatch, Phase::Kernels, Phase::Sequencer] {
        gives(line, |inputs| {
            let text = model.compile(GPU.target(), phase, &Options::default())?.to_text();
            Evaluator::new(&Module::parse(&text)?).run(inputs)
        })
        .with_context(|| format!("at the phase {phase:?}"))?;
    }
    let on_device = |inputs: &[Tensor]| {
        let outputs = model.session(&GPU)?.run(model.inputs().iter().map(|input| &*input.name).zip(inputs))?;
        Ok((0..model.outputs().len()).map(|position| outputs[position].clone()).collect())
    };
    gives(line, on_device).context("on the device")
}

fn gives(line: &str, run: impl FnOnce(&[Tensor]) -> gridloom::Result<Vec<Tensor>>) -> Result<()> {
    let (inputs, expected) = line.split_once("=>").context("a run needs `=>`")?;
    let outcome = run(&constants(inputs)?);
    if let Some(message) = expected.trim().strip_prefix("fails:") {
        return fails_with(outcome, message.trim());
    }
    let show = |tensors: Vec<Tensor>| -> Vec<_> {
        tensors.iter().map(|tensor| (format!("{tensor:?}"), numbers(tensor))).collect()
    };
    let (actual, expected) = (show(outcome?), show(constants(expected)?));
    ensure!(actual == expected, "{line}\ngave {actual:?}");
    Ok(())
}

/// The elements as text, in which all NaNs are equal and the two zeros are not.
pub fn numbers(tensor: &Tensor) -> Vec<String> {
    let elements = Elements::from(tensor);
    let ty = elements.element();
    elements
        .iter()
        .map(|bits| if ty.is_float() { format!("{:?}", ty.decode(bits)) } else { ty.to_signed(bits).to_string() })
        .collect()
}

fn fails_with<T: std::fmt::Debug>(outcome: gridloom::Result<T>, expected: &str) -> Result<()> {
    match outcome {
        Err(error) if error.to_string().contains(expected) => Ok(()),
        other => bail!("expected an error with {expected:?}, not {other:?}"),
    }
}

/// The tensors that a list of constants such as `1 : i32; dense<[1.0]> : tensor<1xf32>` stands for.
fn constants(list: &str) -> Result<Vec<Tensor>> {
    let constant = |text: &str| {
        let ty = text.rsplit_once(':').map_or("i1", |(_, ty)| ty);
        let module =
            Module::parse(&format!("func.func @main() -> {ty} {{ %0 = arith.constant {text}\n return %0 : {ty} }}"))?;
        Ok(Evaluator::new(&module).run([])?.remove(0))
    };
    list.split(';').filter(|text| !text.trim().is_empty()).map(constant).collect()
}
