//! The generic form: `"name"(operands)[successors] <{properties}> (regions) {attributes} : type`.

use std::sync::Arc;

use super::Parser;
use super::lexer::Parsed;
use super::structure::Draft;
use crate::ir::{AttributeData, Block, Constant, FloatPredicate, Function, IntPredicate, OpKind, Port, ScalarOp, Type};

/// Properties that only allow an op to do less, or that repeat what its types say.
const IGNORED: &[&str] =
    &["fastmath", "overflowFlags", "isExact", "nonNeg", "nontemporal", "branch_weights", "operandSegmentSizes"];

impl Parser<'_> {
    pub(super) fn generic_op(
        &mut self,
        name: &str,
        at: usize,
        plain: Option<OpKind>,
        draft: &mut Draft,
    ) -> Parsed<OpKind> {
        self.operands("(", ")", draft)?;
        let successors = if self.text == "[" { self.enclosed("[", "]", Self::successor)? } else { Vec::new() };
        draft.attributes = self.properties()?;
        if self.text == "(" {
            // The kind is not known yet. A function's is as isolated as any, and implies no terminator.
            let like = plain.clone().unwrap_or(OpKind::DispatchRegion);
            let region = |parser: &mut Self| {
                let open = parser.at;
                if parser.eat("{") && parser.eat("}") {
                    return Ok(parser.module.new_region());
                }
                parser.seek(open);
                parser.region(&like, Vec::new())
            };
            draft.regions = self.enclosed("(", ")", region)?.into();
        }
        self.attributes(draft)?;
        self.expect(":")?;
        let (types_at, signature) = (self.at, self.signature()?);
        self.have_types(&draft.operands, types_at, &signature.arguments)?;
        draft.results = signature.results.into();
        let kind = self.kind_from_properties(name, at, plain, &successors, draft)?;
        if kind.successors().count() != successors.len() {
            return self.fail(at, format!("{name} cannot have {} successors", successors.len()));
        }
        let rounds_otherwise = self.small_integer(draft, "roundingmode", at)?.is_some_and(|mode| mode != 0);
        if rounds_otherwise || self.remove(&mut draft.attributes, "unsignedCmp").is_some() {
            return self.fail(at, "Gridloom rounds only to the nearest, and compares a loop's bounds only as signed");
        }
        draft.attributes.retain(|(key, _)| !IGNORED.contains(&&**key));
        Ok(kind)
    }

    fn kind_from_properties(
        &mut self,
        name: &str,
        at: usize,
        plain: Option<OpKind>,
        successors: &[Block],
        draft: &mut Draft,
    ) -> Parsed<OpKind> {
        let mut property = |key| self.remove(&mut draft.attributes, key);
        let symbol = |attribute| match attribute {
            Some(AttributeData::Symbol(path)) if path.len() == 1 => path.first().cloned(),
            _ => None,
        };
        let (kind, needs) = match (name, successors) {
            ("arith.constant", _) => match property("value") {
                Some(AttributeData::Constant(ty, constant)) if draft.results[..] == [ty.clone()] => {
                    return Ok(OpKind::Constant(constant));
                }
                _ => (None, "a `value` of its result's type"),
            },
            ("arith.cmpi" | "arith.cmpf", _) => {
                let number = self.small_integer(draft, "predicate", at)?.map_or(usize::MAX, |number| number as usize);
                let scalar = match name {
                    "arith.cmpi" => IntPredicate::ALL.get(number).copied().map(ScalarOp::CmpI),
                    _ => FloatPredicate::ALL.get(number).copied().map(ScalarOp::CmpF),
                };
                (scalar.map(OpKind::Scalar), "the number of a `predicate`")
            }
            ("func.func", _) => (self.function_from_properties(draft), "a `sym_name` and a `function_type`"),
            ("func.call", _) => (symbol(property("callee")).map(OpKind::Call), "a `callee`"),
            ("func.constant", _) => (symbol(property("value")).map(OpKind::FuncConstant), "a symbol as its `value`"),
            ("cf.assert", _) => (text(property("msg")).map(OpKind::Assert), "a `msg`"),
            ("cf.br", &[target]) => return Ok(OpKind::Branch(target)),
            ("cf.cond_br", &[first, second]) => {
                if let Some(&[_, count, _]) = integers(property("operandSegmentSizes")).as_deref() {
                    self.passes(first, count as usize, at);
                }
                return Ok(OpKind::CondBranch(first, second));
            }
            ("cf.br" | "cf.cond_br", _) => (None, "its successors"),
            ("vector.extract", _) => match integers(property("static_position")).as_deref() {
                Some(&[position]) => (position.try_into().ok().map(OpKind::VectorExtract), "a constant position"),
                _ => (None, "one `static_position`"),
            },
            ("vector.load", _) => {
                return Ok(OpKind::VectorLoad(self.small_integer(draft, "alignment", at)?.unwrap_or(0)));
            }
            ("vector.store", _) => {
                return Ok(OpKind::VectorStore(self.small_integer(draft, "alignment", at)?.unwrap_or(0)));
            }
            _ => (plain, "its own syntax, without quotes, since it has attributes"),
        };
        kind.map_or_else(|| self.fail(at, format!("{name} needs {needs}")), Ok)
    }

    /// Removes the attribute `name`, which must be an integer if it is there.
    pub(super) fn small_integer(&self, draft: &mut Draft, name: &str, at: usize) -> Parsed<Option<u32>> {
        match self.remove(&mut draft.attributes, name) {
            None => Ok(None),
            Some(AttributeData::Constant(ty, Constant::Scalar(bits))) if !ty.element().is_float() && bits < 1 << 31 => {
                Ok(Some(bits as u32))
            }
            Some(_) => self.fail(at, format!("`{name}` must be a small integer")),
        }
    }

    fn function_from_properties(&self, draft: &mut Draft) -> Option<OpKind> {
        let mut property = |key| self.remove(&mut draft.attributes, key);
        let name = text(property("sym_name"))?;
        let AttributeData::Type(Type::Function(signature)) = property("function_type")? else { return None };
        let mut ports = |types: &[Type], key| -> Vec<Port> {
            let dictionaries = if let Some(AttributeData::Array(items)) = property(key) { items } else { Vec::new() };
            let port = |(position, ty): (usize, &Type)| match dictionaries.get(position).map(|&item| &self.module[item])
            {
                Some(AttributeData::Dictionary(entries)) => self.port(ty.clone(), entries.clone()),
                _ => ty.clone().into(),
            };
            types.iter().enumerate().map(port).collect()
        };
        let (arguments, results) = (ports(&signature.arguments, "arg_attrs"), ports(&signature.results, "res_attrs"));
        Some(OpKind::Func(Function { name, arguments, results }.into()))
    }
}

fn text(attribute: Option<AttributeData>) -> Option<Arc<str>> {
    if let AttributeData::String(text) = attribute? { Some(text) } else { None }
}

fn integers(attribute: Option<AttributeData>) -> Option<Vec<u64>> {
    let AttributeData::Constant(_, Constant::Elements(elements)) = attribute? else { return None };
    Some(elements.iter().take(4).collect())
}
