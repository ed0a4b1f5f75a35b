//! Types in text.

use super::Parser;
use super::expr::Names;
use super::lexer::{Parsed, Token};
use crate::ir::expr::Symbol;
use crate::ir::{
    AttributeData, Constant, Container, Expr, Layout, MatrixRole, MemorySpace, ScalarType, Shaped, Signature, Type,
};
use crate::tensor::MOST_AXES;

/// So that no count of elements, bytes or bits can overflow.
const MOST_ELEMENTS: i64 = 1 << 56;

impl Parser<'_> {
    pub(super) fn ty(&mut self) -> Parsed<Type> {
        let container = match self.text {
            "(" => return Ok(Type::Function(self.signature()?.into())),
            "tensor" => Container::Tensor,
            "vector" => Container::Vector,
            "!gl.lhs_matrix" => Container::Matrix(MatrixRole::Lhs),
            "!gl.rhs_matrix" => Container::Matrix(MatrixRole::Rhs),
            "!gl.sum_matrix" => Container::Matrix(MatrixRole::Sum),
            "memref" => Container::MemRef(MemorySpace::Device),
            _ if self.token == Token::Alias => {
                let (at, attribute) = (self.at, self.attribute()?);
                let AttributeData::Type(ty) = &self.module[attribute] else { return self.fail(at, "expected a type") };
                return Ok(ty.clone());
            }
            _ => return self.scalar_type().map(Type::Scalar),
        };
        self.advance();
        self.within("<", ">", |parser| parser.array_type(container))
    }

    pub(super) fn scalar_type(&mut self) -> Parsed<ScalarType> {
        match ScalarType::from_name(self.text) {
            Some(scalar) => {
                self.advance();
                Ok(scalar)
            }
            None if self.text.strip_prefix(['s', 'u']).and_then(ScalarType::from_name).is_some() => self.fail(
                self.at,
                format!("integers are signless: write {}, and let the op say how to read it", &self.text[1..]),
            ),
            None => self.expected("a type"),
        }
    }

    /// `(types) -> type` or `(types) -> (types)`
    pub(super) fn signature(&mut self) -> Parsed<Signature> {
        let arguments = self.enclosed("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok(Signature { arguments, results: self.result_types()? })
    }

    /// What follows an arrow.
    pub(super) fn result_types(&mut self) -> Parsed<Vec<Type>> {
        if self.text == "(" { self.enclosed("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }

    fn array_type(&mut self, mut container: Container) -> Parsed<Type> {
        let at = self.at;
        let is_ranked = !self.eat("*");
        let mut shape = if is_ranked { self.dimensions()? } else { self.cross().map(|()| Vec::new())? };
        let element = match self.token == Token::Alias {
            true => match self.ty()? {
                Type::Scalar(element) => element,
                other => return self.fail(at, format!("an array cannot hold {other}")),
            },
            false => self.scalar_type()?,
        };
        let mut layout = None;
        while self.eat(",") {
            match &mut container {
                Container::MemRef(space) => self.memref_attribute(shape.len(), &mut layout, space)?,
                Container::Tensor => self.symbolic_sizes(&mut shape)?,
                Container::Vector | Container::Matrix(_) => return self.expected("`>`"),
            }
        }
        let mut known = shape.iter().filter_map(Expr::as_constant);
        if shape.len() > MOST_AXES
            || known
                .try_fold(1, |count, size| size.max(1).checked_mul(count).filter(|&count| count <= MOST_ELEMENTS))
                .is_none()
        {
            return self.fail(at, format!("a type has at most {MOST_AXES} axes and 2^56 elements"));
        }
        if container == Container::Vector && !(is_ranked && shape.iter().all(|size| size.as_constant() > Some(0))) {
            return self.fail(at, "a vector's sizes must be positive numbers");
        }
        if let Container::Matrix(role) = container {
            let is_square = matches!(&shape[..], [rows, columns] if rows == columns && (*rows == 8 || *rows == 16));
            if !is_square || !(element == ScalarType::F32 || (element == ScalarType::F16 && role != MatrixRole::Sum)) {
                return self.fail(at, "a matrix is 8x8 or 16x16, and of f32, or of f16 if it is a factor");
            }
        }
        Ok(match is_ranked {
            true => Type::Shaped(Shaped { container, shape, element, layout }.into()),
            false => Type::Unranked(container, element),
        })
    }

    /// `4x?x`, which is read by character since `0x4xf32` is no series of tokens.
    fn dimensions(&mut self) -> Parsed<Vec<Expr>> {
        let mut shape = Vec::new();
        loop {
            if self.token == Token::Integer {
                let (at, digits) = (self.at, self.text.split('x').next().unwrap_or_default());
                let Ok(size) = digits.parse::<i64>() else { return self.fail(at, "this size is out of range") };
                shape.push(size.into());
                self.seek(at + digits.len());
            } else if self.eat("?") {
                shape.push(Symbol::UNKNOWN.into());
            } else {
                return Ok(shape);
            }
            self.cross()?;
        }
    }

    fn cross(&mut self) -> Parsed<()> {
        if !self.text.starts_with('x') {
            return self.expected("`x`");
        }
        self.cursor.seek(self.cursor.at + 1);
        Ok(())
    }

    /// `#gl.sizes<..>`, which has an expression for each `?`.
    fn symbolic_sizes(&mut self, shape: &mut [Expr]) -> Parsed<()> {
        let at = self.at;
        self.expect("#gl.sizes")?;
        let size =
            |parser: &mut Self| if parser.eat("?") { Ok(Symbol::UNKNOWN.into()) } else { parser.expr(&Names::sizes()) };
        let sizes = self.enclosed("<", ">", size)?;
        let dynamic: Vec<_> = shape.iter_mut().filter(|size| size.as_constant().is_none()).collect();
        if dynamic.len() != sizes.len() || sizes.iter().any(|size| size.is_at_most(-1)) {
            return self.fail(at, "expected one size, which is not negative, for each `?`");
        }
        dynamic.into_iter().zip(sizes).for_each(|(slot, size)| *slot = size);
        Ok(())
    }

    fn memref_attribute(&mut self, rank: usize, layout: &mut Option<Layout>, space: &mut MemorySpace) -> Parsed<()> {
        let at = self.at;
        let given = if self.eat("strided") {
            self.within("<", ">", Self::strided)?
        } else {
            let attribute = self.attribute()?;
            let number = match &self.module[attribute] {
                AttributeData::Map(map) => Err(map.clone()),
                AttributeData::Constant(ty, Constant::Scalar(bits)) if !ty.element().is_float() => Ok(Some(*bits)),
                AttributeData::Foreign(text) if &**text == "#gpu.address_space<workgroup>" => Ok(Some(3)),
                _ => Ok(None),
            };
            match number {
                Err(map) => Layout::Map(map),
                Ok(number) => {
                    let spaces = [MemorySpace::Device, MemorySpace::Host, MemorySpace::Workgroup];
                    let Some(known) = spaces.into_iter().find(|&space| Some(space as u64) == number) else {
                        return self
                            .fail(at, "expected a layout, or the memory space 0 (device), 1 (host) or 3 (workgroup)");
                    };
                    *space = known;
                    return Ok(());
                }
            }
        };
        if given.rank() != rank {
            return self.fail(at, format!("this layout is for {} axes, but the memref has {rank}", given.rank()));
        }
        let is_identity = matches!(&given, Layout::Map(map) if map.is_identity());
        *layout = (!is_identity).then_some(given);
        Ok(())
    }

    /// `[strides], offset: offset`
    fn strided(&mut self) -> Parsed<Layout> {
        let step = |parser: &mut Self| if parser.eat("?") { Ok(None) } else { parser.integer().map(Some) };
        let strides = self.enclosed("[", "]", step)?;
        let offset = if self.eat(",") { self.expect_all(&["offset", ":"]).and_then(|()| step(self))? } else { Some(0) };
        Ok(Layout::Strided { strides, offset })
    }
}
