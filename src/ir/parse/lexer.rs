//! Tokens, and a cursor over them that can go back.

use std::borrow::Cow;
use std::ops::Range;

use logos::Logos;

use crate::ir::DEEPEST_NESTING;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\x0C]+")]
pub enum Token {
    #[regex(r"[a-zA-Z_][a-zA-Z0-9_$.]*")]
    Word,
    #[regex(r"%[a-zA-Z0-9_$.\-]+")]
    Value,
    #[regex(r"\^[a-zA-Z0-9_$.\-]+")]
    Label,
    /// `#name` or `!name`.
    #[regex(r"[#!][a-zA-Z0-9_$.]+")]
    Alias,
    #[regex(r"[0-9]+|0x[0-9a-fA-F]+")]
    Integer,
    #[regex(r"[0-9]+\.[0-9]*([eE][-+]?[0-9]+)?")]
    Float,
    #[token("\"", rest_of_string)]
    String,
    #[regex(r"[(){}\[\]<>,:=+*?@\-]|->|::|==|<=|>=|\{-#|#-\}")]
    Punctuation,
    #[token("//", |lexer| lexer.bump(lexer.remainder().find(['\n', '\r']).unwrap_or(lexer.remainder().len())))]
    Comment,
    Invalid,
    End,
}

fn rest_of_string(lexer: &mut logos::Lexer<'_, Token>) -> bool {
    let (rest, mut length) = (lexer.remainder().as_bytes(), 0);
    loop {
        match rest.get(length) {
            None | Some(b'\n') => return false,
            Some(b'"') => break,
            Some(byte) => length += 1 + usize::from(*byte == b'\\'),
        }
    }
    lexer.bump(length + 1);
    true
}

/// What is wrong with the text, and where.
pub struct Mistake {
    pub span: Range<usize>,
    pub message: String,
}

pub type Parsed<T> = Result<T, Box<Mistake>>;

pub struct Cursor<'t> {
    pub source: &'t str,
    /// The next token.
    pub token: Token,
    /// Its text.
    pub text: &'t str,
    /// Its offset.
    pub at: usize,
    /// Where the token before it ends.
    pub previous_end: usize,
    /// How many brackets are open, and the most that have been.
    pub depth: usize,
    pub deepest: usize,
}

impl<'t> Cursor<'t> {
    pub fn new(source: &'t str) -> Self {
        let mut cursor = Self { source, token: Token::End, text: "", at: 0, previous_end: 0, depth: 0, deepest: 0 };
        cursor.seek(0);
        cursor
    }

    /// Makes the first token at or after `offset` the next one.
    pub fn seek(&mut self, offset: usize) {
        let mut lexer = Token::lexer(&self.source[offset..]);
        let token = lexer.find(|token| *token != Ok(Token::Comment));
        self.token = token.map_or(Token::End, |token| token.unwrap_or(Token::Invalid));
        self.previous_end = offset;
        (self.at, self.text) = match self.token {
            Token::End => (self.source.len(), ""),
            _ => (offset + lexer.span().start, lexer.slice()),
        };
    }

    /// Takes the next token.
    pub fn advance(&mut self) -> &'t str {
        let text = self.text;
        self.seek(self.at + text.len());
        text
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    /// Takes each of some tokens.
    pub fn expect_all(&mut self, texts: &[&str]) -> Parsed<()> {
        texts.iter().try_for_each(|text| self.expect(text))
    }

    /// Takes a token of one kind, which is called `what` if it is missing.
    pub fn take(&mut self, token: Token, what: &str) -> Parsed<&'t str> {
        if self.token == token { Ok(self.advance()) } else { self.expected(what) }
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        let found = match self.token {
            Token::End => return self.fail(self.previous_end, format!("expected {what}, but the text ends")),
            Token::Invalid if self.text.starts_with('"') => "a string that is not closed on its line".to_owned(),
            _ => format!("`{}`", self.text.chars().take(40).collect::<String>().escape_debug()),
        };
        self.fail(self.at, format!("expected {what}, not {found}"))
    }

    /// An error in the token at `at`.
    pub fn fail<T>(&self, at: usize, message: impl Into<String>) -> Parsed<T> {
        let mut lexer = Token::lexer(&self.source[at..]);
        let length = lexer.next().filter(|_| lexer.span().start == 0).map_or(0, |_| lexer.span().end);
        Err(Box::new(Mistake { span: at..at + length, message: message.into() }))
    }

    /// Counts `levels` more open brackets. Whoever opens them takes them off `depth` again.
    pub fn descend(&mut self, levels: usize) -> Parsed<()> {
        self.depth += levels;
        self.deepest = self.deepest.max(self.depth);
        match self.depth <= 2 * DEEPEST_NESTING {
            true => Ok(()),
            false => self.fail(self.at, format!("brackets nest more than {} deep", 2 * DEEPEST_NESTING)),
        }
    }

    /// Skips from the next token, which is `open`, to just after the `close` that matches it.
    pub fn skip_group(&mut self, open: &str, close: &str) -> Parsed<()> {
        let start = self.at;
        self.expect(open)?;
        let mut unclosed = 1;
        while unclosed > 0 {
            if self.token == Token::End {
                return self.fail(start, format!("this `{open}` is never closed"));
            }
            let text = self.advance();
            unclosed = unclosed + usize::from(text == open) - usize::from(text == close);
        }
        Ok(())
    }

    /// An integer, perhaps negative, that fits `T`.
    pub fn integer<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        let at = self.at;
        let sign = if self.eat("-") { -1 } else { 1 };
        let digits = self.take(Token::Integer, "an integer")?;
        let magnitude =
            digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
        match magnitude.ok().and_then(|magnitude| T::try_from(sign * i128::from(magnitude)).ok()) {
            Some(integer) => Ok(integer),
            None => self.fail(at, "this integer is out of range"),
        }
    }

    pub fn string(&mut self) -> Parsed<Cow<'t, str>> {
        let at = self.at;
        let quoted = self.take(Token::String, "a string")?;
        let inside = &quoted[1..quoted.len() - 1];
        if !inside.contains('\\') {
            return Ok(inside.into());
        }
        unescape(inside.as_bytes())
            .map_or_else(|| self.fail(at, "this string has an unknown escape, or is not UTF-8"), |text| Ok(text.into()))
    }

    /// A word or a string.
    pub fn name(&mut self) -> Parsed<Cow<'t, str>> {
        if self.token == Token::String { self.string() } else { self.take(Token::Word, "a name").map(Cow::from) }
    }

    /// `@name`
    pub fn symbol(&mut self) -> Parsed<std::sync::Arc<str>> {
        self.expect("@")?;
        Ok(self.name()?.into())
    }

    /// The one of `cases` whose keyword is next.
    pub fn keyword<T: Copy>(&mut self, cases: &[T], keyword: impl Fn(T) -> &'static str) -> Parsed<T> {
        let found = cases.iter().find(|&&case| keyword(case) == self.text.trim_matches('"'));
        let Some(&case) = found else {
            let keywords: Vec<_> = cases.iter().map(|&case| keyword(case)).collect();
            return self.expected(&format!("one of {}", keywords.join(", ")));
        };
        self.advance();
        Ok(case)
    }

    /// The bytes of a string such as `"0x00FF"`.
    pub fn hexadecimal(&mut self) -> Parsed<Vec<u8>> {
        let at = self.at;
        let text = self.string()?;
        let bytes =
            text.strip_prefix("0x").and_then(|digits| digits.as_bytes().chunks(2).map(hexadecimal_byte).collect());
        bytes.map_or_else(|| self.fail(at, "expected `0x` and then pairs of hexadecimal digits"), Ok)
    }
}

fn hexadecimal_byte(digits: &[u8]) -> Option<u8> {
    let [high, low] = <[u8; 2]>::try_from(digits).ok()?.map(|digit| char::from(digit).to_digit(16));
    Some((high? * 16 + low?) as u8)
}

fn unescape(mut rest: &[u8]) -> Option<String> {
    let mut bytes = Vec::new();
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', escaped @ (b'\\' | b'"'), ..] => (*escaped, 2),
            [b'\\', digits @ ..] => (hexadecimal_byte(digits.get(..2)?)?, 3),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).ok()
}
