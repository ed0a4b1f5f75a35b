//! Generates text with the cache on the device, and checks it against the reference.
//!
//! `cargo bench --bench decode -- [--target-gpu] DIR...`, where `make_decoders.py` has written each DIR.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gridloom::half::f16;
use gridloom::{Bindings, DType, Gpu, GpuOptions, Model, Options, Session, TargetChoice, Tensor, read_tensors};

/// No pipeline may be built after this many tokens.
const WARM_UP: usize = 4;
/// The time of a token is the median of this many around it.
const NEIGHBOURS: usize = 11;
/// The last token may take this many times as long as the tenth.
const MOST_SLOWDOWN: f64 = 1.5;
const PREFILLS: usize = 3;

struct Step {
    token: i64,
    time: Duration,
    pipelines: usize,
}

fn main() -> Result<()> {
    let (flags, folders): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    ensure!(!folders.is_empty(), "give the folders that bench/make_decoders.py wrote");
    let target = if flags.iter().any(|flag| flag == "--target-gpu") { TargetChoice::Gpu } else { TargetChoice::Auto };
    let gpu = Gpu::open(&GpuOptions { target, ..GpuOptions::default() })?;
    println!("On {}\n", gpu.info().name);
    println!(
        "| Weights | Prefill, tokens/s | Decode, tokens/s | Token 10, ms | Last token, ms | Host, ms a token | \
         Late pipelines | Device, MB | Equal tokens |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    let passed = folders.iter().map(|folder| measure(&gpu, Path::new(folder))).collect::<Result<Vec<_>>>()?;
    ensure!(!passed.contains(&false), "a token differs, a pipeline was built late, or the last token is too slow");
    Ok(())
}

/// Prints a row of the table, and says whether it passes.
fn measure(gpu: &Gpu, folder: &Path) -> Result<bool> {
    let reference = read_tensors(folder.join("greedy.npz"))?;
    let tokens = |name: &str| -> Result<&[i64]> {
        let (_, tensor) = reference.iter().find(|(other, _)| other == name).context("greedy.npz lacks an array")?;
        Ok(tensor.as_slice()?)
    };
    let (prompt, expected) = (tokens("prompt")?, tokens("tokens")?);

    let model = Model::load(folder.join("model.onnx"))?;
    let slots = model.inputs().iter().filter_map(|input| input.name.strip_prefix("past_key_values."));
    let options = slots.fold(Options::default(), |options, slot| {
        options.cache(format!("past_key_values.{slot}"), format!("present.{slot}"), 2)
    });
    let mut session = model.session_with(gpu, &options)?;

    // Each step is fed the reference's token, so that one difference does not hide how the rest agree. If all are
    // equal, this is greedy decoding.
    let mut steps = vec![step(&mut session, prompt, 0)?];
    for (position, &token) in expected[..expected.len() - 1].iter().enumerate() {
        steps.push(step(&mut session, &[token], prompt.len() + position)?);
    }
    let device_bytes = session.statistics().device_bytes;
    let prefill = |_| {
        session.reset_state();
        step(&mut session, prompt, 0).map(|step| step.time)
    };
    let prefills = (0..PREFILLS).map(prefill).collect::<Result<Vec<_>>>()?;
    let record = |(cached, &token)| host_time(gpu, &mut session, token, cached);
    let host_times = (prompt.len()..).zip(expected).map(record).collect::<Result<Vec<_>>>()?;

    let equal = steps.iter().zip(expected).filter(|(step, token)| step.token == **token).count();
    let late_pipelines = steps[steps.len() - 1].pipelines - steps[WARM_UP - 1].pipelines;
    let [tenth, last] = [&steps[9 - NEIGHBOURS / 2..][..NEIGHBOURS], &steps[steps.len() - NEIGHBOURS..]]
        .map(|steps| median_ms(steps.iter().map(|step| step.time)));
    let warm = &steps[WARM_UP..];
    println!(
        "| {} | {:.0} | {:.1} | {tenth:.1} | {last:.1} | {:.2} | {late_pipelines} | {:.0} | {equal} of {} |",
        folder.file_name().unwrap_or_default().display(),
        1e3 * prompt.len() as f64 / median_ms(prefills),
        warm.len() as f64 / warm.iter().map(|step| step.time.as_secs_f64()).sum::<f64>(),
        median_ms(host_times),
        device_bytes as f64 / 1e6,
        expected.len(),
    );
    Ok(equal == expected.len() && late_pipelines == 0 && last <= MOST_SLOWDOWN * tenth)
}

/// The inputs that feed `tokens` after `cached` others.
fn bindings(tokens: &[i64], cached: usize) -> Result<Bindings> {
    let length = cached + tokens.len();
    let positions: Vec<_> = (cached as i64..length as i64).collect();
    Ok(Bindings::new()
        .input("input_ids", &Tensor::new([1, tokens.len()], tokens)?)
        .input("attention_mask", &Tensor::new([1, length], vec![1i64; length])?)
        .input("position_ids", &Tensor::new([1, tokens.len()], positions)?))
}

/// The time that the host takes to plan and encode a step. Nothing is submitted, so the cache is then of no use.
fn host_time(gpu: &Gpu, session: &mut Session, token: i64, cached: usize) -> Result<Duration> {
    let start = Instant::now();
    let mut encoder = gpu.device().create_command_encoder(&Default::default());
    session.record(&mut encoder, &bindings(&[token], cached)?)?;
    drop(encoder.finish());
    Ok(start.elapsed())
}

/// Runs a step, and picks the likeliest next token.
fn step(session: &mut Session, tokens: &[i64], cached: usize) -> Result<Step> {
    let start = Instant::now();
    let outputs = session.run(bindings(tokens, cached)?)?;
    let logits = &outputs["logits"];
    let last_row = logits.len() - logits.len() / tokens.len()..;
    let token = match logits.dtype() {
        DType::F16 => largest(&logits.as_slice::<f16>()?[last_row]),
        _ => largest(&logits.as_slice::<f32>()?[last_row]),
    };
    Ok(Step { token, time: start.elapsed(), pipelines: session.statistics().pipelines })
}

/// The first position of the largest value.
fn largest<T: PartialOrd>(values: &[T]) -> i64 {
    (0..values.len()).fold(0, |best, position| if values[position] > values[best] { position } else { best }) as i64
}

fn median_ms(times: impl IntoIterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
