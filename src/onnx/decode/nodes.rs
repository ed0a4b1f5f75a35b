//! Decodes nodes: finds each one's operator, checks its attributes, and gives each call its copy of a function.

use rustc_hash::FxHashSet;

use super::file::ExternalData;
use super::proto::attribute_proto::AttributeType;
use super::proto::{AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto};
use super::{order, tensors};
use crate::ir::Location;
use crate::onnx::graph::{Action, Attribute, Body, Step};
use crate::onnx::operators;
use crate::{Error, Result, UnsupportedNode};

/// Limits on functions and subgraphs, without which a small file could expand for ever.
pub const DEEPEST_NESTING: usize = 32;
const MOST_NODES: usize = 1 << 20;

/// Decodes the main graph, or lists every node that is not supported.
pub fn main_body(model: &ModelProto, graph: &GraphProto, external: ExternalData) -> Result<Body> {
    let mut decoder = Decoder { model, external, unsupported: Vec::new(), node_count: 0 };
    let context = Context { prefix: "", opsets: &model.opset_import, arguments: &[], depth: 0 };
    let body = decoder.graph(graph, context);
    if decoder.unsupported.is_empty() { body } else { Err(Error::Unsupported(decoder.unsupported)) }
}

struct Decoder<'m> {
    model: &'m ModelProto,
    external: ExternalData<'m>,
    unsupported: Vec<UnsupportedNode>,
    node_count: usize,
}

/// Where a node is.
#[derive(Clone, Copy)]
struct Context<'c> {
    /// The calls that lead here, which go before the names that a user sees.
    prefix: &'c str,
    opsets: &'c [OperatorSetIdProto],
    /// The attributes of the innermost call, and then the function's defaults.
    arguments: &'c [(&'c str, &'c AttributeProto)],
    depth: usize,
}

impl Decoder<'_> {
    fn graph(&mut self, graph: &GraphProto, context: Context) -> Result<Body> {
        let mut body = Body { steps: self.steps(&graph.node, context)?, ..Body::default() };
        let qualified = |name| format!("{}{name}", context.prefix);
        for tensor in &graph.initializer {
            let literal = tensors::dense(tensor, &qualified(tensor.name()), &mut self.external)?;
            body.initializers.push((tensor.name().to_owned(), literal));
        }
        for tensor in &graph.sparse_initializer {
            let name = tensor.values.as_ref().map_or("", |values| values.name());
            body.initializers.push((name.to_owned(), tensors::sparse(tensor, &qualified(name), &mut self.external)?));
        }
        let constants: FxHashSet<_> = body.initializers.iter().map(|(name, _)| name.as_str()).collect();
        let inputs = graph.input.iter().map(|input| input.name());
        body.inputs = inputs.filter(|name| !constants.contains(name)).map(str::to_owned).collect();
        body.outputs = graph.output.iter().map(|output| output.name().to_owned()).collect();
        order::sort(&mut body).map(|()| body)
    }

    fn function(&mut self, function: &FunctionProto, context: Context) -> Result<Body> {
        let steps = self.steps(&function.node, context)?;
        let mut body =
            Body { steps, inputs: function.input.clone(), outputs: function.output.clone(), ..Body::default() };
        order::sort(&mut body).map(|()| body)
    }

    fn steps(&mut self, nodes: &[NodeProto], context: Context) -> Result<Vec<Step>> {
        nodes.iter().filter_map(|node| self.step(node, context).transpose()).collect()
    }

    /// Decodes a node, unless its operator is not supported.
    fn step(&mut self, node: &NodeProto, context: Context) -> Result<Option<Step>> {
        let own_name = [node.name()].into_iter().chain(node.output.iter().map(String::as_str)).find(|n| !n.is_empty());
        let name = format!("{}{}", context.prefix, own_name.unwrap_or(node.op_type()));
        self.node_count += 1;
        if context.depth > DEEPEST_NESTING || self.node_count > MOST_NODES {
            return Err(Location::Node(name.into()).limit(format!(
                "functions and subgraphs may nest {DEEPEST_NESTING} deep and expand to {MOST_NODES} nodes; \
                 does a function call itself?"
            )));
        }
        let domain = canonical(node.domain());
        let mut opsets = context.opsets.iter().chain(&self.model.opset_import);
        let opset = opsets.find(|opset| canonical(opset.domain()) == domain).map_or(1, |opset| opset.version());
        let given: Vec<_> = node.attribute.iter().filter_map(|attribute| context.resolve(attribute)).collect();
        let prefix = format!("{name}/");
        let inner = Context { prefix: &prefix, depth: context.depth + 1, ..context };

        let (mut attributes, mut faults) = (Vec::new(), Vec::new());
        let operator = operators::find(domain, node.op_type(), opset);
        let is_called = |function: &&FunctionProto| {
            (canonical(function.domain()), function.name(), function.overload())
                == (domain, node.op_type(), node.overload())
        };
        let action = if let Some(function) = self.model.functions.iter().find(is_called) {
            let defaults = function.attribute_proto.iter().map(|attribute| (attribute.name(), attribute));
            let arguments: Vec<_> = given.into_iter().chain(defaults).collect();
            let inner = Context { opsets: &function.opset_import, arguments: &arguments, ..inner };
            Some(Action::Call(self.function(function, inner)?))
        } else {
            for (key, attribute) in given {
                match (self.attribute(attribute, &format!("{prefix}{key}"), inner)?, operator) {
                    (Some(value), Some(operator)) => {
                        faults.extend(operator.check(key, &value).err());
                        attributes.push((key.to_owned(), value));
                    }
                    (None, Some(_)) => faults.push(format!("the value of attribute {key:?} is not supported")),
                    (_, None) => {}
                }
            }
            faults.extend(operator.is_none().then(|| "the operator is not supported".to_owned()));
            operator.map(Action::Apply)
        };
        if !faults.is_empty() {
            let operator = operators::qualified_name(domain, node.op_type());
            self.unsupported.push(UnsupportedNode { name: name.clone(), operator, opset, reason: faults.join("; ") });
        }
        let (inputs, outputs) = (node.input.clone(), node.output.clone());
        Ok(action.map(|action| Step { name: name.into(), action, opset, inputs, outputs, attributes }))
    }

    /// Decodes an attribute, unless it is of a kind that no operator takes.
    fn attribute(&mut self, attribute: &AttributeProto, name: &str, context: Context) -> Result<Option<Attribute>> {
        Ok(Some(match attribute {
            AttributeProto { t: Some(tensor), .. } if tensors::dtype(tensor.data_type().into()).is_ok() => {
                Attribute::Tensor(tensors::dense(tensor, name, &mut self.external)?)
            }
            AttributeProto { sparse_tensor: Some(tensor), .. } => {
                Attribute::Tensor(tensors::sparse(tensor, name, &mut self.external)?)
            }
            AttributeProto { g: Some(graph), .. } => {
                Attribute::Graph(self.graph(graph, Context { prefix: &format!("{name}/"), ..context })?)
            }
            _ => match attribute.r#type() {
                AttributeType::Int => Attribute::Int(attribute.i()),
                AttributeType::Float => Attribute::Float(attribute.f()),
                AttributeType::String => Attribute::Text(String::from_utf8_lossy(attribute.s()).into_owned()),
                AttributeType::Ints => Attribute::Ints(attribute.ints.clone()),
                AttributeType::Floats => Attribute::Floats(attribute.floats.clone()),
                AttributeType::Strings => Attribute::Texts(
                    attribute.strings.iter().map(|text| String::from_utf8_lossy(text).into()).collect(),
                ),
                AttributeType::TypeProto => Attribute::Type,
                _ => return Ok(None),
            },
        }))
    }
}

impl<'c> Context<'c> {
    /// An attribute's name and value. It has none if it refers to one that the call leaves out.
    fn resolve(self, attribute: &'c AttributeProto) -> Option<(&'c str, &'c AttributeProto)> {
        let value = match attribute.ref_attr_name() {
            "" => attribute,
            reference => self.arguments.iter().find(|(name, _)| *name == reference)?.1,
        };
        Some((attribute.name(), value))
    }
}

/// The default domain has two names.
pub fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}
