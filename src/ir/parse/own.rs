//! The `gl` and `seq` ops in text: `name<attributes>(operands) : results`, and then their regions.

use super::Parser;
use super::expr::Names;
use super::lexer::Parsed;
use super::structure::Draft;
use crate::ir::expr::{InRange, identity_index};
use crate::ir::{
    Access, Axis, Contraction, Convolution, CopyRange, EntryPoint, EntryRef, Expr, FillRange, LaneCombiner,
    MatrixLayout, OpKind, Reduction, Relation, Requirement, ScalarType, Transform, Type, Unweighted, View,
};

impl Parser<'_> {
    pub(super) fn own_op(&mut self, name: &str, plain: Option<OpKind>, draft: &mut Draft) -> Parsed<OpKind> {
        let payload_at = self.at;
        let known = match name {
            "gl.executable" | "gl.entry" => return self.symbol_op(name, draft),
            "gl.dispatch" => Some(OpKind::Dispatch(self.entry_ref()?)),
            "seq.dynamic_dispatch" => Some(OpKind::DynamicDispatch(self.entry_ref()?)),
            "seq.static_dispatch" => Some(OpKind::StaticDispatch(self.entry_ref()?, self.triple("a workload")?)),
            "seq.call_import" => Some(OpKind::CallImport(self.symbol()?)),
            _ if plain.is_some() || name == "gl.generate" => plain,
            _ => self.skip_group("<", ">").map(|()| None)?,
        };
        let workload_at = self.at;
        if known.as_ref().is_some_and(OpKind::takes_workload) && self.operands("[", "]", draft)? != 3 {
            return self.fail(workload_at, "a workload is exactly three sizes: x, y and z");
        }
        if self.text == "(" {
            self.operands("(", ")", draft)?;
        }
        self.attributes(draft)?;
        if self.eat(":") {
            let types_at = self.at;
            if !(self.eat("(") && self.eat(")") && self.text != "->") {
                self.seek(types_at);
                draft.results = self.list(Self::ty)?.into();
            }
        }
        let shape = draft.results.first().map_or(&[][..], Type::shape);
        let kind = match known {
            Some(kind) => kind,
            None if name == "gl.generate" => OpKind::Generate(shape.to_vec()),
            None => self.revisit(payload_at, |parser| {
                parser.within("<", ">", |parser| parser.payload(name, shape, &draft.results))
            })?,
        };
        for _ in 0..kind.region_count() {
            draft.regions.push(self.region(&kind, Vec::new())?);
        }
        Ok(kind)
    }

    /// What stands between the angle brackets. `shape` is that of the first of the `results`.
    fn payload(&mut self, name: &str, shape: &[Expr], results: &[Type]) -> Parsed<OpKind> {
        Ok(match name {
            "gl.size" => OpKind::Size(self.expr(&Names::sizes())?),
            "gl.bind" => match self.expr(&Names::sizes())?.as_symbol() {
                Some(symbol) => OpKind::Bind(symbol),
                None => return self.fail(self.at, "gl.bind takes one size symbol, such as z0"),
            },
            "gl.require" => OpKind::Require(self.requirement()?.into()),
            "gl.view" => OpKind::View(self.view(shape)?.into()),
            "gl.concat" => OpKind::Concat(self.number("axis")?),
            "gl.reduce" => OpKind::Reduce(self.reduction(results)?),
            "gl.scan" => OpKind::Scan(self.reduction(results)?),
            "gl.scatter" => OpKind::Scatter(self.expr(&Names::sizes())?),
            "gl.contract" => OpKind::Contract(Contraction {
                lhs: self.numbers("lhs")?,
                rhs: self.numbers("rhs")?,
                result_rank: shape.len(),
            }),
            "gl.convolve" => OpKind::Convolve(Convolution {
                strides: self.numbers("strides")?,
                dilations: self.numbers("dilations")?,
                groups: self.number("groups")?,
            }),
            "gl.attention" => {
                self.field("unweighted")?;
                OpKind::Attention(self.keyword(Unweighted::ALL, Unweighted::keyword)?)
            }
            "gl.transform" => {
                let (axes, element) = (self.numbers("axes")?, results.first().map_or(ScalarType::F32, Type::element));
                self.field("matrix")?;
                let matrix =
                    self.enclosed("[", "]", |parser| parser.enclosed("[", "]", |parser| parser.literal(element)))?;
                OpKind::Transform(Transform { axes, matrix })
            }
            "gl.workgroup_id" => OpKind::WorkgroupId(self.keyword(Axis::ALL, Axis::keyword)?),
            "gl.local_id" => OpKind::LocalId(self.keyword(Axis::ALL, Axis::keyword)?),
            "gl.subgroup_reduce" => OpKind::SubgroupReduce(self.keyword(LaneCombiner::ALL, LaneCombiner::keyword)?),
            "gl.matrix_load" => OpKind::MatrixLoad(self.matrix_layout()?),
            "gl.matrix_store" => OpKind::MatrixStore(self.matrix_layout()?),
            "seq.compute_offset" => OpKind::ComputeOffset(self.number("element_bytes")?),
            "seq.compute_range" => OpKind::ComputeRange(self.number("element_bytes")?),
            "seq.static_copy" => OpKind::StaticCopy(CopyRange {
                source_offset: self.number("from")?,
                target_offset: self.number("to")?,
                length: self.number("length")?,
            }),
            "seq.static_fill" => {
                let ty = self.scalar_type()?;
                OpKind::StaticFill(FillRange {
                    ty,
                    bits: self.literal(ty)?,
                    offset: self.number("offset")?,
                    length: self.number("length")?,
                })
            }
            _ => return self.fail(self.at, format!("{name} has no attributes")),
        })
    }

    fn matrix_layout(&mut self) -> Parsed<MatrixLayout> {
        let is_column_major = self.text == "column_stride";
        Ok(MatrixLayout {
            stride: self.number(if is_column_major { "column_stride" } else { "row_stride" })?,
            is_column_major,
        })
    }

    /// `name =`, after a comma unless it comes first.
    fn field(&mut self, name: &str) -> Parsed<()> {
        self.eat(",");
        self.expect_all(&[name, "="])
    }

    fn number<T: TryFrom<i128>>(&mut self, name: &str) -> Parsed<T> {
        self.field(name).and_then(|()| self.integer())
    }

    fn numbers<T: TryFrom<i128>>(&mut self, name: &str) -> Parsed<Vec<T>> {
        self.field(name).and_then(|()| self.enclosed("[", "]", |parser| parser.integer()))
    }

    /// A list of scalars, each of the element type of the result at its position.
    fn one_for_each(&mut self, name: &str, results: &[Type]) -> Parsed<Vec<u64>> {
        self.field(name)?;
        let mut types = results.iter();
        self.enclosed("[", "]", |parser| match types.next() {
            Some(ty) => parser.literal(ty.element()),
            None => parser.fail(parser.at, "there are more of these than results"),
        })
    }

    fn triple<T: TryFrom<i128>>(&mut self, what: &str) -> Parsed<[T; 3]> {
        let at = self.at;
        let sizes = self.enclosed("[", "]", |parser| parser.integer())?;
        sizes.try_into().or_else(|_| self.fail(at, format!("{what} is exactly three sizes: x, y and z")))
    }

    fn entry_ref(&mut self) -> Parsed<EntryRef> {
        let executable = self.symbol()?;
        self.expect("::")?;
        Ok(EntryRef { executable, entry: self.symbol()? })
    }

    fn reduction(&mut self, results: &[Type]) -> Parsed<Reduction> {
        Ok(Reduction { axes: self.numbers("axes")?, identities: self.one_for_each("identities", results)? })
    }

    fn requirement(&mut self) -> Parsed<Requirement> {
        let lhs = self.expr(&Names::sizes())?;
        let relation = self.keyword(Relation::ALL, Relation::keyword)?;
        let rhs = self.expr(&Names::sizes())?;
        self.expect(",")?;
        Ok(Requirement { lhs, relation, rhs, message: self.string()?.into() })
    }

    /// `(variables) -> (map) where value in [0, extent), ..`
    fn view(&mut self, shape: &[Expr]) -> Parsed<View> {
        let (at, variables) = (self.at, self.words("(", ")")?);
        if variables.len() != shape.len() {
            return self.fail(at, format!("a view needs a variable for each of its result's {} axes", shape.len()));
        }
        let mut names = Names::sizes();
        names.declared.extend(variables.into_iter().zip(identity_index(shape)));
        self.expect("->")?;
        let map = self.enclosed("(", ")", |parser| parser.expr(&names))?;
        let condition = |parser: &mut Self| {
            let value = parser.expr(&names)?;
            parser.expect_all(&["in", "[", "0", ","])?;
            let extent = parser.expr(&Names::sizes())?;
            parser.expect(")").map(|()| InRange { value, extent })
        };
        let valid = if self.eat("where") { self.list(condition)? } else { Vec::new() };
        Ok(View { shape: shape.to_vec(), map, valid })
    }

    /// An executable, or `gl.entry @name(%binding: type read, %parameter: type) tile [..] workgroup [..] { .. }`.
    fn symbol_op(&mut self, op_name: &str, draft: &mut Draft) -> Parsed<OpKind> {
        let name = self.symbol()?;
        let (kind, arguments) = if op_name == "gl.executable" {
            (OpKind::Executable(name), Vec::new())
        } else {
            let mut access = Vec::new();
            let arguments = self.enclosed("(", ")", |parser| {
                let argument = parser.argument()?;
                if argument.ty.memory_space().is_some() {
                    access.push(parser.keyword(Access::ALL, Access::keyword)?);
                }
                Ok(argument)
            })?;
            let tile = self.expect("tile").and_then(|()| self.triple("a tile"))?;
            let workgroup_size = self.expect("workgroup").and_then(|()| self.triple("a workgroup"))?;
            let zeroed = self.eat("zeroed");
            (
                OpKind::Entry(
                    EntryPoint { name, tile, workgroup_size, access, zeroed, trusted: false, cost: None }.into(),
                ),
                arguments,
            )
        };
        self.attributes_after_keyword(draft)?;
        draft.regions.push(self.region(&kind, arguments)?);
        Ok(kind)
    }
}
