//! The hand-written functions in `shaders/prelude/`. Each is copied into the shaders that call it, and no others.
//!
//! A function that implements an op has the op's name, with `_` for the dot, and `_i32` or `_i64` after it if it works
//! on integers. The prelude holds only pure functions of values: no variables, and no constants with a concrete type.

use std::sync::LazyLock;

use naga::{Block, Expression, Function, Handle, Module, Span, Statement, Type, TypeInner};
use rustc_hash::FxHashMap;

/// The float functions are written once, and parsed for each precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// f32, with all that is not about floats.
    Single,
    /// f64.
    Double,
}

macro_rules! sources {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../shaders/prelude/", $name, ".wgsl"))),*)
    };
}

const COMMON: &str = sources!("i32", "i64", "float", "exponential", "trigonometry");
static SINGLE: LazyLock<Result<Module, String>> = LazyLock::new(|| parse(sources!("f32", "narrow_floats")));
static DOUBLE: LazyLock<Result<Module, String>> = LazyLock::new(|| parse(sources!("f64")));

fn parse(specific: &str) -> Result<Module, String> {
    let source = [COMMON, specific].concat();
    naga::front::wgsl::parse_str(&source).map_err(|error| error.emit_to_string(&source))
}

/// The prelude functions that one shader has taken so far.
#[derive(Default)]
pub struct Imports(FxHashMap<(Precision, Handle<Function>), Handle<Function>>);

impl Imports {
    /// The function `name` in `shader`, where it is copied on first use with all that it calls.
    pub fn get(&mut self, shader: &mut Module, precision: Precision, name: &str) -> Result<Handle<Function>, String> {
        let prelude = match precision {
            Precision::Single => SINGLE.as_ref()?,
            Precision::Double => DOUBLE.as_ref()?,
        };
        let function = prelude.functions.fetch_if(|function| function.name.as_deref() == Some(name));
        let function = function.ok_or_else(|| format!("the prelude has no function {name}"))?;
        Ok(Copier { prelude, precision, shader, imports: self }.function(function))
    }
}

struct Copier<'a> {
    prelude: &'a Module,
    precision: Precision,
    shader: &'a mut Module,
    imports: &'a mut Imports,
}

impl Copier<'_> {
    fn function(&mut self, original: Handle<Function>) -> Handle<Function> {
        if let Some(&copy) = self.imports.0.get(&(self.precision, original)) {
            return copy;
        }
        let mut function = self.prelude.functions[original].clone();
        function.arguments.iter_mut().for_each(|argument| self.retype(&mut argument.ty));
        function.result.iter_mut().for_each(|result| self.retype(&mut result.ty));
        function.local_variables.iter_mut().for_each(|(_, local)| self.retype(&mut local.ty));
        for (_, expression) in function.expressions.iter_mut() {
            match expression {
                Expression::ZeroValue(ty) | Expression::Compose { ty, .. } => self.retype(ty),
                Expression::CallResult(callee) => *callee = self.function(*callee),
                _ => {}
            }
        }
        self.redirect_calls(&mut function.body);
        let copy = self.shader.functions.append(function, Span::UNDEFINED);
        self.imports.0.insert((self.precision, original), copy);
        copy
    }

    fn redirect_calls(&mut self, block: &mut Block) {
        for statement in block.iter_mut() {
            match statement {
                Statement::Call { function, .. } => *function = self.function(*function),
                Statement::Block(inner) => self.redirect_calls(inner),
                Statement::If { accept: first, reject: second, .. }
                | Statement::Loop { body: first, continuing: second, .. } => {
                    self.redirect_calls(first);
                    self.redirect_calls(second);
                }
                _ => {}
            }
        }
    }

    fn retype(&mut self, handle: &mut Handle<Type>) {
        let mut ty = self.prelude.types[*handle].clone();
        match &mut ty.inner {
            TypeInner::Array { base, .. } => self.retype(base),
            TypeInner::Struct { members, .. } => members.iter_mut().for_each(|member| self.retype(&mut member.ty)),
            // An alias gives its name to the type.
            _ => ty.name = None,
        }
        *handle = self.shader.types.insert(ty, Span::UNDEFINED);
    }
}
