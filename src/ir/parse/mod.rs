//! The parser: recursive descent over MLIR's text. What it returns has been verified.

mod attribute;
mod compound;
mod elements;
mod expr;
mod generic;
mod lexer;
mod origin;
mod own;
mod structure;
mod types;
mod upstream;

use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use bytes::Bytes;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

pub use self::compound::COMPOUND_OPS;
use self::lexer::{Cursor, Mistake, Parsed, Token};
use self::origin::Origin;
use self::structure::Scopes;
use super::verify::{Fault, find_fault};
use super::{Attribute, Location, Module, Op};
use crate::Result;

/// The bytes of weights, by the name that `dense_resource` gives them.
pub(super) type Weights = FxHashMap<String, Bytes>;

impl Module {
    /// Parses and verifies text. An error gives the line and the column, and shows the line.
    pub fn parse(text: &str) -> Result<Self> {
        parse(text, "<text>", &|| Ok(Weights::default()))
    }
}

/// Parses the text of `file`. `weights` is called if that names a resource that it does not hold.
pub(super) fn parse(text: &str, file: &str, weights: &dyn Fn() -> Result<Weights>) -> Result<Module> {
    let source = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut parser = Parser {
        cursor: Cursor::new(source),
        module: Module::default(),
        file: file.into(),
        counted: Counted::default(),
        op_offsets: SecondaryMap::new(),
        scopes: Scopes::default(),
        aliases: FxHashMap::default(),
        node_aliases: FxHashMap::default(),
        aliased_locations: Vec::new(),
        inline_weights: None,
        outside_weights: None,
        load_weights: weights,
    };
    let verified = parser.top_level().and_then(|()| match find_fault(&parser.module) {
        Ok(()) => Ok(()),
        Err(Fault { op, reason }) => parser.fail(parser.op_offsets[op], reason),
    });
    verified.map(|()| parser.module).map_err(|mistake| report(source, file, &mistake))
}

fn report(source: &str, file: &str, Mistake { span, message }: &Mistake) -> crate::Error {
    let Counted { line, column, .. } = Counted::default().up_to(source, span.start);
    let start = source[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
    let text = source[start..].lines().next().unwrap_or_default();
    let marked = (span.start - start).min(text.len())..(span.end - start).min(text.len());
    let snippet = Snippet::source(text).line_start(line as usize).annotation(AnnotationKind::Primary.span(marked));
    let shown = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
    Location::Text { file: file.into(), line, column }.invalid(format!("{message}\n{}", shown.trim_end()))
}

/// The line and the column of an offset.
#[derive(Clone, Copy)]
struct Counted {
    offset: usize,
    line: u32,
    column: u32,
}

impl Default for Counted {
    fn default() -> Self {
        Self { offset: 0, line: 1, column: 1 }
    }
}

impl Counted {
    fn up_to(self, source: &str, offset: usize) -> Self {
        let passed = &source[self.offset..offset];
        let (column, on_line) = passed.rsplit_once('\n').map_or((self.column, passed), |(_, last)| (1, last));
        let line = self.line.saturating_add(passed.bytes().filter(|&byte| byte == b'\n').count() as u32);
        Self { offset, line, column: column.saturating_add(on_line.chars().count() as u32) }
    }
}

struct Parser<'t> {
    cursor: Cursor<'t>,
    module: Module,
    file: Arc<str>,
    /// Where the last op started.
    counted: Counted,
    op_offsets: SecondaryMap<Op, usize>,
    scopes: Scopes<'t>,
    /// What each `#name` and `!name` stands for, and how deep its brackets nest.
    aliases: FxHashMap<&'t str, (Attribute, usize)>,
    /// The aliases of locations that name a node. They may come after their uses.
    node_aliases: FxHashMap<&'t str, Location>,
    aliased_locations: Vec<(Op, &'t str)>,
    inline_weights: Option<Weights>,
    outside_weights: Option<Weights>,
    load_weights: &'t dyn Fn() -> Result<Weights>,
}

impl<'t> std::ops::Deref for Parser<'t> {
    type Target = Cursor<'t>;
    fn deref(&self) -> &Cursor<'t> {
        &self.cursor
    }
}

impl std::ops::DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'t> Parser<'t> {
    fn top_level(&mut self) -> Parsed<()> {
        while self.token != Token::End {
            match self.text {
                "{-#" => self.skip_group("{-#", "#-}")?,
                _ if self.token == Token::Alias => self.alias()?,
                _ => self.module_or_op()?,
            }
        }
        for &(op, alias) in &self.aliased_locations {
            if let Some(nodes) = self.node_aliases.get(alias) {
                self.module.set_location(op, nodes.clone());
            }
        }
        Ok(())
    }

    /// A top-level op, or the `module` that upstream puts around them all.
    fn module_or_op(&mut self) -> Parsed<()> {
        let is_generic = self.eat("\"builtin.module\"");
        if is_generic {
            self.expect_all(&["(", ")"])?;
            self.properties()?;
            self.expect("(")?;
        } else if self.eat("module") || self.eat("builtin.module") {
            _ = (self.text == "@").then(|| self.symbol()).transpose()?;
            _ = self.eat("attributes").then(|| self.dictionary()).transpose()?;
        } else {
            return self.op(self.module.top());
        }
        self.expect("{")?;
        if self.token == Token::Label {
            self.advance();
            self.expect(":")?;
        }
        while !self.eat("}") {
            self.op(self.module.top())?;
        }
        if is_generic {
            self.expect(")")?;
            self.optional_dictionary()?;
            self.expect(":")?;
            self.signature()?;
        }
        self.origin().map(drop)
    }

    fn alias(&mut self) -> Parsed<()> {
        let (at, name) = (self.at, self.advance());
        self.expect("=")?;
        if self.text == "loc" {
            if let Origin::Nodes(nodes) = self.origin()? {
                self.node_aliases.insert(name, nodes);
            }
            return Ok(());
        }
        self.deepest = 0;
        let attribute = self.attribute()?;
        match self.aliases.insert(name, (attribute, self.cursor.deepest)) {
            Some(_) => self.fail(at, format!("{name} is defined twice")),
            None => Ok(()),
        }
    }

    /// One or more items, with commas between them.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// What `inside` parses, between two brackets.
    fn within<T>(&mut self, open: &str, close: &str, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.descend(1)?;
        self.expect(open)?;
        let parsed = inside(self)?;
        self.depth -= 1;
        self.expect(close).map(|()| parsed)
    }

    /// Any number of items, with commas between them and brackets around.
    fn enclosed<T>(&mut self, open: &str, close: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.within(open, close, |parser| if parser.text == close { Ok(Vec::new()) } else { parser.list(item) })
    }

    /// Goes back to parse what was skipped at `at`, now that the types that follow it are known.
    fn revisit<T>(&mut self, at: usize, skipped: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let resume = self.previous_end;
        self.seek(at);
        let parsed = skipped(self)?;
        self.seek(resume);
        Ok(parsed)
    }
}
