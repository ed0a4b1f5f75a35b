//! `gridloom run`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gridloom::ir::Elements;
use gridloom::{Model, Outputs, Tensor, TensorInfo, write_tensors};
use serde_json::{Value, json};

use crate::arguments::ModelArgs;
use crate::{pictures, progress, text};

/// How many elements of each output are shown.
const SHOWN: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gridloom run model.onnx -i inputs.npz -o outputs.npz
  gridloom run model.onnx -i x=x.npy -i 'axes=[0, 2]'
  gridloom run upscaler.onnx -i small.png -o large.png
  gridloom run resnet.onnx -i photo.jpg --crop --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225")]
pub struct Args {
    /// Write the outputs to an .npz or .safetensors file, or one of them to an .npy, .png or .jpg file
    #[arg(long = "output", short, value_name = "[NAME=]FILE")]
    outputs: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
    /// Undo --mean and --std in output pictures
    #[arg(long, help_heading = "Pictures")]
    denormalize: bool,
}

pub fn run(args: Args) -> Result<()> {
    let model = Model::load(&args.model.model)?;
    let inputs = args.model.inputs(model.inputs())?;
    let files = args.outputs.iter().map(|word| File::new(word, model.outputs())).collect::<Result<Vec<_>>>()?;
    let mut session = args.model.session(&model, &args.model.gpu.open()?)?;
    let outputs = progress::during("running", || session.run(inputs.iter()))?;
    files.iter().try_for_each(|file| file.write(&outputs, &args))?;

    let summaries = outputs.iter().map(|(name, tensor)| Summary::new(name, tensor));
    let mut out = stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", json!({ "outputs": summaries.map(Summary::json).collect::<Value>() }))?);
    }
    Ok(summaries.into_iter().try_for_each(|summary| writeln!(out, "{}", summary.line()))?)
}

/// A file to write, and the output that it is for, unless it is for all.
struct File {
    path: PathBuf,
    output: Option<String>,
}

impl File {
    /// Checks `[NAME=]FILE` now, so that a slip does not cost a whole run.
    fn new(word: &str, outputs: &[TensorInfo]) -> Result<Self> {
        let named =
            |output: &TensorInfo| Some((word.strip_prefix(&output.name)?.strip_prefix('=')?, output.name.clone()));
        let (path, output) = outputs.iter().find_map(named).map_or((word, None), |(path, name)| (path, Some(name)));
        let (path, names) = (Path::new(path), || text::names(outputs.iter().map(|output| &output.name)));
        let is_misnamed = output.is_none() && word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '\\']));
        ensure!(!is_misnamed, "{word} names none of the outputs {}; for a file of that name, write ./{word}", names());
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let holds_one = extension == "npy" || pictures::format(path).is_some();
        ensure!(
            holds_one || extension == "npz" || extension == "safetensors",
            "cannot write {word}: use .npz, .safetensors, .npy, .png or .jpg"
        );
        ensure!(
            !holds_one || output.is_some() || outputs.len() == 1,
            "{word} holds one output: write NAME={word}, with one of {}",
            names()
        );
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "cannot write {word}: there is no folder {}", folder.display());
        Ok(Self { path: path.into(), output })
    }

    fn write(&self, outputs: &Outputs, args: &Args) -> Result<()> {
        let mut chosen = outputs.iter().filter(|(name, _)| self.output.as_ref().is_none_or(|wanted| wanted == name));
        let Some(format) = pictures::format(&self.path) else { return Ok(write_tensors(&self.path, chosen)?) };
        let (name, tensor) = chosen.next().context("the model has no output")?;
        let written = args.model.pictures.write(&self.path, format, tensor, args.denormalize);
        written.with_context(|| format!("cannot write output {name:?} to {}", self.path.display()))
    }
}

/// The first elements of an output, and the range and the mean of those that are not NaN.
struct Summary<'a> {
    name: &'a str,
    tensor: &'a Tensor,
    first: Vec<u64>,
    range: Option<[u64; 2]>,
    mean: f64,
    nans: usize,
}

impl<'a> Summary<'a> {
    fn new(name: &'a str, tensor: &'a Tensor) -> Self {
        let (elements, number) = (Elements::from(tensor), |bits| text::number(tensor.dtype(), bits));
        let numbers = || elements.iter().filter(|&bits| !number(bits).is_nan());
        let order = |a: &u64, b: &u64| number(*a).total_cmp(&number(*b));
        let count = numbers().count();
        Self {
            name,
            tensor,
            first: elements.iter().take(SHOWN).collect(),
            range: numbers().min_by(order).zip(numbers().max_by(order)).map(Into::into),
            mean: numbers().map(number).sum::<f64>() / count as f64,
            nans: elements.len() - count,
        }
    }

    fn line(self) -> String {
        let show = |bits| text::element(self.tensor.dtype(), bits);
        let first = self.first.into_iter().map(show).collect::<Vec<_>>().join(", ");
        let start = format!("{}: {:?} [{first}", self.name.escape_debug(), self.tensor);
        if self.tensor.len() <= SHOWN {
            return start + "]";
        }
        let range =
            |[min, max]: [u64; 2]| format!(" min {}, max {}, mean {:?}", show(min), show(max), self.mean as f32);
        let nans = (self.nans > 0).then(|| format!(" ({} NaN)", self.nans));
        format!("{start}, ...]{}{}", self.range.map(range).unwrap_or_default(), nans.unwrap_or_default())
    }

    fn json(self) -> Value {
        let value = |bits| text::json(self.tensor.dtype(), bits);
        json!({
            "name": self.name,
            "type": self.tensor.dtype().to_string(),
            "shape": self.tensor.shape(),
            "first": self.first.into_iter().map(value).collect::<Value>(),
            "min": self.range.map(|[min, _]| value(min)),
            "max": self.range.map(|[_, max]| value(max)),
            "mean": self.mean,
            "nans": self.nans,
        })
    }
}
