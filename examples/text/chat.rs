//! Chats with SmolLM2, whose attention cache stays on the GPU. Each line of standard input is one message.
//!
//! ```sh
//! python scripts/export.py smollm2
//! cargo run --release -p gridloom-text --example chat -- [MODEL_FOLDER]
//! ```

use std::io::{Write, stdin, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use gridloom::{Gpu, Model, Options, Session, Tensor};
use tokenizers::{DecodeOptions, EncodeOptions};

const SYSTEM: &str = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face";
const END_OF_TURN: &str = "<|im_end|>";
/// In tokens.
const LONGEST_ANSWER: usize = 256;
const LONGEST_CHAT: usize = 8192;

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args().nth(1).unwrap_or_else(|| "models/smollm2".into()));
    let model = Model::load(folder.join("model.onnx")).context("run `python scripts/export.py smollm2` first")?;
    let tokenizer = tokenizers::from_file(folder.join("tokenizer.json")).map_err(Error::from_boxed)?;
    let end_of_turn = tokenizer.token_to_id(END_OF_TURN).context("the tokenizer is not SmolLM2's")?;

    // Each layer's keys and values go back in as the next run's past, and grow along axis 2.
    let slots = model.inputs().iter().filter_map(|input| input.name.strip_prefix("past_key_values."));
    let options = slots.fold(Options::default(), |options, slot| {
        options.cache(format!("past_key_values.{slot}"), format!("present.{slot}"), 2)
    });
    let gpu = Gpu::new()?;
    let mut chat = Chat { session: model.session_with(&gpu, &options)?, length: 0 };
    eprint!("Running on {}. End with Ctrl-D.\n\n> ", gpu.info().name);

    for message in stdin().lines() {
        let before = if chat.length == 0 { SYSTEM } else { "" };
        let turn =
            format!("{before}{END_OF_TURN}\n<|im_start|>user\n{}{END_OF_TURN}\n<|im_start|>assistant\n", message?);
        let encodings = tokenizer.encode(turn.as_str(), &EncodeOptions::default()).wait().map_err(Error::from_boxed)?;
        let (prompt, start) = (encodings[0].ids(), Instant::now());
        let mut token = chat.next_token(prompt)?;

        let (reading, start, mut count) = (start.elapsed(), Instant::now(), 0);
        let mut decoder = tokenizer.decode_stream(Vec::new(), DecodeOptions::default());
        while token != end_of_turn && count < LONGEST_ANSWER {
            print!("{}", decoder.step(&[token]).map_err(Error::from_boxed)?.unwrap_or_default());
            stdout().flush()?;
            (token, count) = (chat.next_token(&[token])?, count + 1);
        }
        println!();
        let rate = count as f64 / start.elapsed().as_secs_f64();
        eprint!("[read {} tokens in {reading:.1?}; wrote {count} at {rate:.1} tokens/s]\n\n> ", prompt.len());
    }
    Ok(())
}

/// A session, and the number of tokens in its cache.
struct Chat {
    session: Session,
    length: usize,
}

impl Chat {
    /// Adds `tokens` to the chat, and gives the likeliest one to follow them.
    fn next_token(&mut self, tokens: &[u32]) -> Result<u32> {
        let (start, end) = (self.length, self.length + tokens.len());
        ensure!(end <= LONGEST_CHAT, "the chat is longer than the model's {LONGEST_CHAT} tokens");
        let row = |values: Vec<i64>| Tensor::new([1, values.len()], values);
        let outputs = self.session.run([
            ("input_ids", &row(tokens.iter().map(|&token| token.into()).collect())?),
            ("position_ids", &row((start as i64..end as i64).collect())?),
            ("attention_mask", &row(vec![1; end])?),
        ])?;
        self.length = end;
        let logits = outputs["logits"].as_slice::<f32>()?;
        let last = &logits[logits.len() - logits.len() / tokens.len()..];
        Ok((0..).zip(last).max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(token, _)| token))
    }
}
