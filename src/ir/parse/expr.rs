//! Size and index expressions, affine maps and integer sets in text.

use super::Parser;
use super::lexer::{Parsed, Token};
use crate::ir::expr::Symbol;
use crate::ir::{AffineMap, Constraint, Expr, IntegerSet};

/// The most atoms in an expression once it is multiplied out.
const LARGEST_EXPR: usize = 1000;

/// What the words of an expression stand for.
pub struct Names<'t> {
    pub declared: Vec<(&'t str, Expr)>,
    /// Whether `s0` and `z0` are the function's size symbols.
    has_sizes: bool,
}

impl Names<'_> {
    pub fn sizes() -> Self {
        Self { declared: Vec::new(), has_sizes: true }
    }

    fn find(&self, word: &str) -> Option<Expr> {
        let declared = self.declared.iter().find(|(name, _)| *name == word).map(|(_, expr)| expr.clone());
        declared.or_else(|| {
            let id = word.strip_prefix(['s', 'z'])?.parse().ok().filter(|&id| self.has_sizes && id < 1 << 31)?;
            Some(Symbol { id, can_be_zero: word.starts_with('z') }.into())
        })
    }
}

impl<'t> Parser<'t> {
    pub(super) fn expr(&mut self, names: &Names<'_>) -> Parsed<Expr> {
        let at = self.at;
        let mut terms = vec![self.term(names)?];
        while let "+" | "-" = self.text {
            terms.push(if self.advance() == "+" { self.term(names)? } else { -self.term(names)? });
        }
        self.within_limit(at, terms.iter().map(Expr::complexity).sum())?;
        Ok(terms.into_iter().sum())
    }

    fn within_limit(&self, at: usize, atoms: usize) -> Parsed<()> {
        if atoms <= LARGEST_EXPR {
            Ok(())
        } else {
            self.fail(at, format!("an expression has at most {LARGEST_EXPR} parts"))
        }
    }

    fn term(&mut self, names: &Names<'_>) -> Parsed<Expr> {
        let mut term = self.factor(names)?;
        while let "*" | "floordiv" | "ceildiv" | "mod" = self.text {
            let (operator, at) = (self.advance(), self.at);
            let factor = self.factor(names)?;
            if operator != "*" && factor.is_at_most(0) {
                return self.fail(at, "a divisor must be positive");
            }
            let copies = |expr: &Expr| {
                if operator == "*" { expr.terms().len() + usize::from(expr.constant_term() != 0) } else { 1 }
            };
            self.within_limit(at, term.complexity() * copies(&factor) + factor.complexity() * copies(&term))?;
            term = match operator {
                "*" => term * factor,
                "floordiv" => term.floor_div(factor),
                "ceildiv" => term.ceil_div(factor),
                _ => term.modulo(factor),
            };
        }
        Ok(term)
    }

    fn factor(&mut self, names: &Names<'_>) -> Parsed<Expr> {
        let mut sign = 1;
        while self.eat("-") {
            sign = -sign;
        }
        let at = self.at;
        let factor = match (self.token, self.text) {
            // The magnitude of the least integer wraps to itself.
            (Token::Integer, _) => (self.integer::<u64>()? as i64).into(),
            (_, "(") => self.within("(", ")", |parser| parser.expr(names))?,
            (_, "min" | "max") => match (self.advance(), &self.enclosed("(", ")", |parser| parser.expr(names))?[..]) {
                ("min", [a, b]) => a.lesser(b),
                (_, [a, b]) => a.greater(b),
                (name, _) => return self.fail(at, format!("{name} takes two expressions")),
            },
            _ => match names.find(self.take(Token::Word, "an expression")?) {
                Some(expr) => expr,
                None => return self.fail(at, "this is neither a variable nor a symbol"),
            },
        };
        Ok(factor * sign)
    }

    pub(super) fn words(&mut self, open: &str, close: &str) -> Parsed<Vec<&'t str>> {
        self.enclosed(open, close, |parser| parser.take(Token::Word, "a name"))
    }

    /// `(variables)[symbols]`, and how many there are of each.
    fn inputs(&mut self) -> Parsed<(Names<'t>, u32, u32)> {
        let dims = self.words("(", ")")?;
        let symbols = if self.text == "[" { self.words("[", "]")? } else { Vec::new() };
        let variables = (0..).zip(&dims).map(|(id, &name)| (name, Expr::var(id, Symbol::UNKNOWN)));
        let constants = (0..).zip(&symbols).map(|(id, &name)| (name, Symbol { id, can_be_zero: false }.into()));
        Ok((
            Names { declared: variables.chain(constants).collect(), has_sizes: false },
            dims.len() as u32,
            symbols.len() as u32,
        ))
    }

    pub(super) fn affine_map(&mut self) -> Parsed<AffineMap> {
        let (names, dims, symbols) = self.inputs()?;
        self.expect("->")?;
        Ok(AffineMap { dims, symbols, results: self.enclosed("(", ")", |parser| parser.expr(&names))? })
    }

    pub(super) fn integer_set(&mut self) -> Parsed<IntegerSet> {
        let (names, dims, symbols) = self.inputs()?;
        self.expect(":")?;
        let constraints = self.enclosed("(", ")", |parser| {
            let lhs = parser.expr(&names)?;
            let relation = parser.keyword(&["==", ">=", "<="], |relation| relation)?;
            let excess = lhs - parser.expr(&names)?;
            Ok(match relation {
                "==" => Constraint::Zero(excess),
                ">=" => Constraint::Nonnegative(excess),
                _ => Constraint::Nonnegative(-excess),
            })
        })?;
        Ok(IntegerSet { dims, symbols, constraints })
    }
}
