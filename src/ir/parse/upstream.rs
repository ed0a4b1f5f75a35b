//! The ops that upstream MLIR has, each in its own syntax.

use super::Parser;
use super::attribute::Entries;
use super::lexer::{Parsed, Token};
use super::structure::{Argument, Draft, Operand};
use crate::ir::{
    AttributeData, Block, FloatPredicate, Function, IntPredicate, OpKind, Port, ScalarClass, ScalarOp, ScalarType, Type,
};

impl<'t> Parser<'t> {
    /// An optional dictionary.
    pub(super) fn attributes(&mut self, draft: &mut Draft) -> Parsed<()> {
        if self.text == "{" { self.dictionary().map(|entries| draft.attributes.extend(entries)) } else { Ok(()) }
    }

    pub(super) fn attributes_after_keyword(&mut self, draft: &mut Draft) -> Parsed<()> {
        if self.eat("attributes") { self.attributes(draft) } else { Ok(()) }
    }

    /// Any attributes, a colon and a type.
    fn colon_type(&mut self, draft: &mut Draft) -> Parsed<Type> {
        self.attributes(draft)?;
        self.type_after(":")
    }

    fn type_after(&mut self, separator: &str) -> Parsed<Type> {
        self.expect(separator).and_then(|()| self.ty())
    }

    /// The type after the colon, which is that of `operand`.
    fn colon_type_of(&mut self, operand: Operand, draft: &mut Draft) -> Parsed<Type> {
        let ty = self.colon_type(draft)?;
        self.has_type(operand, &ty).map(|()| ty)
    }

    fn operand_after(&mut self, separator: &str, draft: &mut Draft) -> Parsed<Operand> {
        self.expect(separator).and_then(|()| self.one_operand(draft))
    }

    pub(super) fn operand_list(&mut self, draft: &mut Draft) -> Parsed<()> {
        self.list(|parser| parser.one_operand(draft).map(drop)).map(drop)
    }

    /// `%a, %b : type, type`. Returns how many there are.
    fn typed_operands(&mut self, draft: &mut Draft) -> Parsed<usize> {
        let before = draft.operands.len();
        self.operand_list(draft)?;
        self.expect(":")?;
        let (at, types) = (self.at, self.list(Self::ty)?);
        self.have_types(&draft.operands[before..], at, &types).map(|()| types.len())
    }

    /// `%array[%i, %j]`. Returns the array and the number of indices.
    fn place(&mut self, draft: &mut Draft) -> Parsed<(Operand, usize)> {
        Ok((self.one_operand(draft)?, self.operands("[", "]", draft)?))
    }

    pub(super) fn scalar_op(&mut self, mut scalar: ScalarOp, draft: &mut Draft) -> Parsed<OpKind> {
        match &mut scalar {
            ScalarOp::CmpI(predicate) => *predicate = self.keyword(IntPredicate::ALL, IntPredicate::keyword)?,
            ScalarOp::CmpF(predicate) => *predicate = self.keyword(FloatPredicate::ALL, FloatPredicate::keyword)?,
            _ => {}
        }
        if matches!(scalar, ScalarOp::CmpI(_) | ScalarOp::CmpF(_)) {
            self.expect(",")?;
        }
        self.operand_list(draft)?;
        self.flags()?;
        let mut ty = self.colon_type(draft)?;
        if scalar == ScalarOp::Select {
            let condition = if self.eat(",") { std::mem::replace(&mut ty, self.ty()?) } else { ScalarType::I1.into() };
            self.has_type(draft.operands[0], &condition)?;
        }
        let mut values = draft.operands.iter().skip((scalar == ScalarOp::Select).into());
        values.try_for_each(|&operand| self.has_type(operand, &ty))?;
        draft.results.push(match scalar.class() {
            ScalarClass::Cast => self.type_after("to")?,
            ScalarClass::CompareIntegers | ScalarClass::CompareFloats | ScalarClass::ClassifyFloat => {
                ty.with_element(ScalarType::I1)
            }
            _ => ty,
        });
        Ok(scalar.into())
    }

    /// Skips the flags that allow an op to do less than it does without them.
    pub(super) fn flags(&mut self) -> Parsed<()> {
        while self.token == Token::Word {
            match (self.at, self.advance()) {
                (_, "fastmath" | "overflow") => self.skip_group("<", ">")?,
                (_, "exact" | "nneg" | "to_nearest_even") => {}
                (at, flag) => return self.fail(at, format!("expected `:`; Gridloom does not support `{flag}` here")),
            }
        }
        Ok(())
    }

    pub(super) fn upstream_op(&mut self, name: &str, plain: Option<OpKind>, draft: &mut Draft) -> Parsed<OpKind> {
        self.attributes(draft)?;
        let Some(kind) = plain else { return self.op_with_payload(name, draft) };
        match kind {
            OpKind::Return | OpKind::ScfYield | OpKind::Condition => {
                if kind == OpKind::Condition {
                    self.within("(", ")", |parser| parser.one_operand(draft))?;
                    self.attributes(draft)?;
                }
                if self.token == Token::Value {
                    self.typed_operands(draft)?;
                }
            }
            OpKind::CallIndirect => {
                let callee = self.one_operand(draft)?;
                let ty = self.call_tail(draft)?;
                self.has_type(callee, &ty)?;
            }
            OpKind::For => self.counted_loop(draft)?,
            OpKind::If => self.conditional(draft)?,
            OpKind::While => self.while_loop(draft)?,
            OpKind::DmaStart => self.dma_start(draft)?,
            _ => self.array_op(&kind, draft)?,
        }
        Ok(kind)
    }

    fn array_op(&mut self, kind: &OpKind, draft: &mut Draft) -> Parsed<()> {
        let result = match kind {
            OpKind::Alloc | OpKind::Alloca => {
                let (at, sizes) = (self.at, self.operands("(", ")", draft)?);
                if self.text == "[" {
                    self.operands("[", "]", draft)?;
                }
                let ty = self.colon_type(draft)?;
                if sizes != ty.shape().iter().filter(|size| size.as_constant().is_none()).count() {
                    return self.fail(at, format!("expected one index for each dynamic size of {ty}"));
                }
                Some(ty)
            }
            OpKind::VectorFromElements => self.operand_list(draft).and_then(|()| self.colon_type(draft)).map(Some)?,
            _ => {
                if *kind == OpKind::Store {
                    self.one_operand(draft).and_then(|_| self.expect(","))?;
                }
                let is_indexed = matches!(kind, OpKind::Extract | OpKind::Load | OpKind::Store | OpKind::DmaWait);
                let array = if is_indexed { self.place(draft)?.0 } else { self.one_operand(draft)? };
                if matches!(kind, OpKind::TensorDim | OpKind::MemRefDim | OpKind::DmaWait) {
                    self.operand_after(",", draft)?;
                }
                let ty = self.colon_type_of(array, draft)?;
                match kind {
                    OpKind::TensorDim | OpKind::MemRefDim => Some(Type::INDEX),
                    OpKind::TensorCast | OpKind::MemRefCast => Some(self.type_after("to")?),
                    OpKind::Extract | OpKind::Load => Some(ty.element().into()),
                    _ => None,
                }
            }
        };
        draft.results.extend(result);
        Ok(())
    }

    fn op_with_payload(&mut self, name: &str, draft: &mut Draft) -> Parsed<OpKind> {
        let kind = match name {
            "arith.constant" => {
                let (ty, constant) = self.constant()?;
                draft.results.push(ty);
                OpKind::Constant(constant)
            }
            "func.func" => return self.function(draft),
            "func.constant" => {
                let function = self.symbol()?;
                let ty = self.colon_type(draft)?;
                draft.results.push(ty);
                OpKind::FuncConstant(function)
            }
            "func.call" => self.symbol().and_then(|callee| self.call_tail(draft).map(|_| OpKind::Call(callee)))?,
            "cf.br" => OpKind::Branch(self.jump(draft)?),
            "cf.cond_br" => {
                self.one_operand(draft)?;
                if self.eat("weights") {
                    self.skip_group("(", ")")?;
                }
                let mut target = || self.expect(",").and_then(|()| self.jump(draft));
                OpKind::CondBranch(target()?, target()?)
            }
            "cf.assert" => {
                self.one_operand(draft).and_then(|_| self.expect(","))?;
                OpKind::Assert(self.string()?.into())
            }
            "vector.extract" => {
                let vector = self.one_operand(draft)?;
                let position = self.within("[", "]", |parser| parser.integer())?;
                let element = self.colon_type(draft)?;
                self.type_after("from").and_then(|ty| self.has_type(vector, &ty))?;
                draft.results.push(element);
                OpKind::VectorExtract(position)
            }
            _ => self.vector_access(name, draft)?,
        };
        self.attributes(draft).map(|()| kind)
    }

    fn vector_access(&mut self, name: &str, draft: &mut Draft) -> Parsed<OpKind> {
        let at = self.at;
        let stored = (name == "vector.store")
            .then(|| self.one_operand(draft).and_then(|vector| self.expect(",").map(|()| vector)));
        let (stored, (memref, _)) = (stored.transpose()?, self.place(draft)?);
        let vector = self.colon_type_of(memref, draft).and_then(|_| self.type_after(","))?;
        let alignment = self.small_integer(draft, "alignment", at)?.unwrap_or(0);
        match stored {
            Some(stored) => self.has_type(stored, &vector).map(|()| OpKind::VectorStore(alignment)),
            None => {
                draft.results.push(vector);
                Ok(OpKind::VectorLoad(alignment))
            }
        }
    }

    /// `(%a) : (type) -> type`. Returns the function's type.
    fn call_tail(&mut self, draft: &mut Draft) -> Parsed<Type> {
        let before = draft.operands.len();
        self.operands("(", ")", draft)?;
        self.attributes(draft)?;
        self.expect(":")?;
        let (at, signature) = (self.at, self.signature()?);
        self.have_types(&draft.operands[before..], at, &signature.arguments)?;
        draft.results.extend(signature.results.iter().cloned());
        Ok(Type::Function(signature.into()))
    }

    fn jump(&mut self, draft: &mut Draft) -> Parsed<Block> {
        let (at, target) = (self.at, self.successor()?);
        let passed = |parser: &mut Self| if parser.text == ")" { Ok(0) } else { parser.typed_operands(draft) };
        let count = if self.text == "(" { self.within("(", ")", passed)? } else { 0 };
        self.passes(target, count, at);
        Ok(target)
    }

    fn dma_start(&mut self, draft: &mut Draft) -> Parsed<()> {
        let source = self.place(draft)?;
        let target = self.expect(",").and_then(|()| self.place(draft))?;
        self.operand_after(",", draft)?;
        let tag = self.expect(",").and_then(|()| self.place(draft))?;
        if self.eat(",") {
            self.operand_list(draft)?;
        }
        self.attributes(draft)?;
        for (separator, (memref, indices)) in [(":", source), (",", target), (",", tag)] {
            let ty = self.type_after(separator)?;
            self.has_type(memref, &ty)?;
            if indices != ty.rank() {
                return self.fail(memref.at, format!("expected one index for each axis of {ty}"));
            }
        }
        Ok(())
    }

    fn function(&mut self, draft: &mut Draft) -> Parsed<OpKind> {
        if let "private" | "public" | "nested" = self.text {
            let visibility = AttributeData::String(self.advance().into());
            draft.attributes.push((Function::VISIBILITY.into(), self.module.intern(visibility)));
        }
        let (name, mut named) = (self.symbol()?, Vec::new());
        let arguments = self.enclosed("(", ")", |parser| {
            let ty = if parser.token == Token::Value {
                let argument = parser.argument()?;
                named.push(Argument { ty: argument.ty.clone(), ..argument });
                argument.ty
            } else {
                parser.ty()?
            };
            let attributes = parser.optional_dictionary()?;
            parser.origin().map(|_| parser.port(ty, attributes))
        })?;
        let result = |parser: &mut Self| {
            let (ty, attributes) = (parser.ty()?, parser.optional_dictionary()?);
            Ok(parser.port(ty, attributes))
        };
        let results = match self.eat("->") {
            true if self.text == "(" => self.enclosed("(", ")", result)?,
            true => vec![self.ty()?.into()],
            false => Vec::new(),
        };
        self.attributes_after_keyword(draft)?;
        let kind = OpKind::Func(Function { name, arguments, results }.into());
        draft.regions.push(if self.text == "{" { self.region(&kind, named)? } else { self.module.new_region() });
        Ok(kind)
    }

    pub(super) fn port(&self, ty: Type, mut attributes: Entries) -> Port {
        let name = match self.remove(&mut attributes, "gl.name") {
            Some(AttributeData::String(name)) => Some(name),
            _ => None,
        };
        Port { ty, name, unsigned: self.remove(&mut attributes, "gl.unsigned").is_some() }
    }

    /// `(%argument = %value, ..)`
    fn assignments(&mut self, draft: &mut Draft) -> Parsed<Vec<Argument<'t>>> {
        self.enclosed("(", ")", |parser| {
            let argument = parser.argument_name()?;
            parser.operand_after("=", draft).map(|_| argument)
        })
    }

    /// Gives `arguments` the `types` that are stated at `at`.
    fn assign_types(&self, arguments: &mut [Argument<'t>], at: usize, types: &[Type]) -> Parsed<()> {
        if arguments.len() != types.len() {
            return self.fail(at, format!("there are {} carried values, but {} types", arguments.len(), types.len()));
        }
        arguments.iter_mut().zip(types).for_each(|(argument, ty)| argument.ty = ty.clone());
        Ok(())
    }

    fn counted_loop(&mut self, draft: &mut Draft) -> Parsed<()> {
        let mut arguments = vec![self.argument_name()?];
        for separator in ["=", "to", "step"] {
            self.operand_after(separator, draft)?;
        }
        if self.eat("iter_args") {
            arguments.extend(self.assignments(draft)?);
            self.expect("->")?;
            let (at, types) = (self.at, self.result_types()?);
            self.assign_types(&mut arguments[1..], at, &types)?;
            draft.results = types.into();
        }
        if self.eat(":") {
            arguments[0].ty = self.ty()?;
        }
        draft.regions.push(self.region(&OpKind::For, arguments)?);
        self.attributes(draft)
    }

    fn conditional(&mut self, draft: &mut Draft) -> Parsed<()> {
        self.one_operand(draft)?;
        if self.eat("->") {
            draft.results = self.result_types()?.into();
        }
        draft.regions.push(self.region(&OpKind::If, Vec::new())?);
        draft.regions.push(if self.eat("else") {
            self.region(&OpKind::If, Vec::new())?
        } else {
            self.module.new_region()
        });
        self.attributes(draft)
    }

    fn while_loop(&mut self, draft: &mut Draft) -> Parsed<()> {
        let mut arguments = if self.text == "(" { self.assignments(draft)? } else { Vec::new() };
        self.expect(":")?;
        let (at, signature) = (self.at, self.signature()?);
        self.assign_types(&mut arguments, at, &signature.arguments)?;
        draft.results = signature.results.into();
        draft.regions.push(self.region(&OpKind::While, arguments)?);
        self.expect("do")?;
        draft.regions.push(self.region(&OpKind::While, Vec::new())?);
        self.attributes_after_keyword(draft)
    }
}
