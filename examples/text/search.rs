//! Ranks sentences by how near they are in meaning to a query, with MiniLM. The first run downloads its 90 MB.
//!
//! `cargo run --release -p gridloom-text --example search -- [QUERY SENTENCE...]`

use anyhow::{Context, Error, Result, ensure};
use gridloom::{Gpu, Model, Session, Tensor};
use tokenizers::{EncodeOptions, Tokenizer};

const OWNER: &str = "Xenova";
const MODEL: &str = "all-MiniLM-L6-v2";
const SAMPLE: [&str; 5] = [
    "How do I make my program run faster?",
    "The cat slept in the sun all afternoon.",
    "Interest rates rose again in March.",
    "Profile the code, then optimize its hot loops.",
    "She runs five kilometres every morning.",
];

fn main() -> Result<()> {
    let given: Vec<String> = std::env::args().skip(1).collect();
    let texts = if given.is_empty() { SAMPLE.map(String::from).to_vec() } else { given };
    ensure!(texts.len() > 1, "give a query, and then the sentences to rank");

    let repository = hf_hub::HFClientSync::new()?.model(OWNER, MODEL);
    let fetch = |file: &str| {
        repository.download_file().filename(file).send().with_context(|| format!("cannot fetch {file} of {MODEL}"))
    };
    let tokenizer = tokenizers::from_file(fetch("tokenizer.json")?).map_err(Error::from_boxed)?;
    let gpu = Gpu::new()?;
    eprintln!("Running on {}.", gpu.info().name);
    let mut session = Model::load(fetch("onnx/model.onnx")?)?.session(&gpu)?;

    let meanings = texts.iter().map(|text| embed(&mut session, &tokenizer, text)).collect::<Result<Vec<_>>>()?;
    let cosine = |meaning: &Vec<f32>| meaning.iter().zip(&meanings[0]).map(|(a, b)| a * b).sum::<f32>();
    let mut ranked: Vec<_> = meanings.iter().map(cosine).zip(&texts).skip(1).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("{}", texts[0]);
    for (nearness, text) in ranked {
        println!("{nearness:7.3}  {text}");
    }
    Ok(())
}

/// The meaning of `text`: the mean of its tokens' vectors, at length 1. One session serves texts of any length.
fn embed(session: &mut Session, tokenizer: &Tokenizer, text: &str) -> Result<Vec<f32>> {
    let encodings = tokenizer.encode(text, &EncodeOptions::default().without_padding()).wait();
    let ids: Vec<i64> = encodings.map_err(Error::from_boxed)?[0].ids().iter().map(|&id| id.into()).collect();
    let row = |values: Vec<i64>| Tensor::new([1, values.len()], values);
    let (mask, types) = (row(vec![1; ids.len()])?, row(vec![0; ids.len()])?);
    let outputs = session.run([("input_ids", &row(ids)?), ("attention_mask", &mask), ("token_type_ids", &types)])?;

    let (tokens, width) = (outputs[0].as_slice::<f32>()?, outputs[0].shape()[2]);
    let sum: Vec<f32> = (0..width).map(|axis| tokens.iter().skip(axis).step_by(width).sum()).collect();
    let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt();
    Ok(sum.iter().map(|x| x / length).collect())
}
