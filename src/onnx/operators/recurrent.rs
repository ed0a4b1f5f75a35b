//! Recurrent layers.
//!
//! All of a sequence's inputs are projected in one product before the loop. Both directions go through that one loop,
//! as a batch axis, so a step is two dispatches: products with the recurrent weights, and what depends on them.

use super::activation::{elu, hard_sigmoid, leaky_relu, sigmoid, softplus};
use super::{Array, Node, Operator, Result, multi};
use crate::DType;
use crate::ir::Expr;

const COMMON: &str =
    "activations activation_alpha activation_beta clip direction=forward|reverse|bidirectional hidden_size layout=0|1";

pub const OPERATORS: &[Operator] = &[
    multi("RNN", rnn).with(&[COMMON]).since(7),
    multi("GRU", gru).with(&[COMMON, "linear_before_reset"]).since(7),
    multi("LSTM", lstm).with(&[COMMON, "input_forget"]).since(7),
];

fn rnn(node: Node) -> Result<Vec<Array>> {
    let layer = Layer::new(node, 1, &["Tanh"])?;
    layer.run(1, 1, |input, state| vec![layer.activate(0, layer.clipped(input + layer.recur(state[0], 0, 1)))])
}

/// The gates are update, reset and candidate.
fn gru(node: Node) -> Result<Vec<Array>> {
    let layer = Layer::new(node, 3, &["Sigmoid", "Tanh"])?;
    let resets_last = node.get_or("linear_before_reset", false);
    layer.run(1, if resets_last { 2 } else { 3 }, |input, state| {
        let hidden = state[0];
        // With a product for each gate, all the arithmetic is in epilogues. The first two share a dispatch.
        let sum = |gate| layer.gates(input, gate, 1) + layer.recur(hidden, gate, 1);
        let [update, reset] = [0, 1].map(|gate| layer.activate(0, layer.clipped(sum(gate))));
        let from_hidden = if resets_last {
            reset * layer.recur(hidden, 2, 1).plus(layer.bias(5, 1))
        } else {
            layer.recur(reset * hidden, 2, 1)
        };
        let candidate = layer.activate(1, layer.clipped(layer.gates(input, 2, 1) + from_hidden));
        vec![(1.0 - update) * candidate + update * hidden]
    })
}

/// The gates are input, output, forget and candidate.
fn lstm(node: Node) -> Result<Vec<Array>> {
    let layer = Layer::new(node, 4, &["Sigmoid", "Tanh", "Tanh"])?;
    let is_coupled = node.get_or("input_forget", false);
    let peepholes = node.optional(7).map(|all| all.conform(&[layer.directions(), &layer.hidden * 3]));
    layer.run(2, 4, |input, state| {
        let (sums, cell) = (input + layer.recur(state[0], 0, 4), state[1]);
        let gate = |gate, cell| {
            let peephole = peepholes.map(|all| layer.gates(all.unsqueeze(1), gate, 1).widened() * cell);
            layer.activate(0, layer.clipped(layer.gates(sums, gate, 1).plus(peephole)))
        };
        let (admitted, candidate) = (gate(0, cell), layer.activate(1, layer.clipped(layer.gates(sums, 3, 1))));
        let cell = if is_coupled { 1.0 - admitted } else { gate(2, cell) } * cell + admitted * candidate;
        vec![gate(1, cell) * layer.activate(2, cell), cell]
    })
}

/// What the three have in common. Within a step, a tensor is `[direction, batch, gates * hidden]`.
struct Layer<'e> {
    node: Node<'e>,
    /// `[time, batch, features]`.
    x: Array<'e>,
    weights: Array<'e>,
    recurrent: Array<'e>,
    biases: Option<Array<'e>>,
    direction: &'e str,
    gates: i64,
    hidden: Expr,
    /// For each direction, its activation functions.
    activations: Vec<Vec<Activation>>,
}

impl<'e> Layer<'e> {
    fn new(node: Node<'e>, gates: i64, defaults: &[&str]) -> Result<Self> {
        let [x, weights, recurrent] = node.inputs()?;
        node.ensure(x.rank() == 3, format!("{x} should have 3 axes"))?;
        let x = if node.get_or("layout", false) { x.move_axis(0, 1) } else { x };
        let direction = node.get_or("direction", "forward");
        let count = if direction == "bidirectional" { 2 } else { 1 };
        let hidden = node.get::<i64>("hidden_size").map_or(recurrent.size(2), Expr::from);
        let activations = activations(node, defaults.repeat(count))?;
        let (directions, width) = (Expr::from(count as i64), &hidden * gates);
        let layer = Self {
            node,
            x,
            weights: weights.conform(&[directions.clone(), width.clone(), x.size(2)]),
            recurrent: recurrent.conform(&[directions.clone(), width.clone(), hidden.clone()]),
            biases: node.optional(3).map(|biases| biases.conform(&[directions, width * 2])),
            direction,
            gates,
            hidden,
            activations: activations.chunks(defaults.len()).map(<[_]>::to_vec).collect(),
        };
        node.emitter.check().map(|()| layer)
    }

    fn directions(&self) -> Expr {
        self.weights.size(0)
    }

    /// The part of the last axis that belongs to `count` gates from `first` on.
    fn gates(&self, all: Array<'e>, first: i64, count: i64) -> Array<'e> {
        all.slice(2, &self.hidden * first, &self.hidden * count)
    }

    /// The same of the biases, where the recurrent ones follow the input's.
    fn bias(&self, first: i64, count: i64) -> Option<Array<'e>> {
        self.biases.map(|biases| self.gates(biases.unsqueeze(1), first, count).widened())
    }

    /// The product of `state` with the recurrent weights of some gates.
    fn recur(&self, state: Array<'e>, first: i64, count: i64) -> Array<'e> {
        let weights = self.recurrent.slice(1, &self.hidden * first, &self.hidden * count).widened();
        state.contract(&[0, 1, 3], weights, &[0, 2, 3], &[0, 1, 2])
    }

    fn clipped(&self, x: Array<'e>) -> Array<'e> {
        self.node.get::<f64>("clip").map_or(x, |limit| x.clamp(-limit, limit))
    }

    fn activate(&self, role: usize, x: Array<'e>) -> Array<'e> {
        match &self.activations[..] {
            [forward, reverse] if forward[role] != reverse[role] => {
                x.positions(0).equals(0).select(forward[role].apply(x), reverse[role].apply(x))
            }
            all => all[0][role].apply(x),
        }
    }

    /// The time that a direction is at in a step, and also the step in which it is at a time.
    fn time(&self, direction: &Expr, step: &Expr) -> Expr {
        let is_reverse = if self.direction == "reverse" { 1.into() } else { direction.clone() };
        step + is_reverse * (self.x.size(0) - 1 - step * 2)
    }

    /// Runs `step` on each time's projected input and the `states`, the first of which is the output. The projection
    /// includes the recurrent biases of the first `biased` gates.
    fn run(
        &self,
        states: usize,
        biased: i64,
        step: impl Fn(Array<'e>, &[Array<'e>]) -> Vec<Array<'e>>,
    ) -> Result<Vec<Array<'e>>> {
        let (node, emitter) = (self.node, self.node.emitter);
        let (length, is_batch_first) = (self.x.size(0), node.get_or("layout", false));
        let shape = [self.directions(), self.x.size(1), self.hidden.clone()];
        let swapped = |x: Array<'e>| if is_batch_first { x.move_axis(0, 1) } else { x };

        let mut inputs = self.x.widened().contract(&[0, 2, 4], self.weights.widened(), &[1, 3, 4], &[0, 2, 1, 3]);
        if let Some((own, recurrent)) = self.bias(0, self.gates).zip(self.bias(self.gates, self.gates)) {
            let is_biased = recurrent.positions(2).less(&(&self.hidden * biased));
            let biases = own + if biased < self.gates { is_biased.select(recurrent, 0) } else { recurrent };
            inputs = inputs + biases.squeeze(&[1]);
        }
        let first = (5..5 + states).map(|position| match node.optional(position) {
            Some(given) => Ok(swapped(given.at_least(3)?).conform(&shape).widened()),
            None => Ok(inputs.like(0).broadcast(&shape)),
        });
        // Past its end, a sequence keeps its state. In reverse, that is before it starts.
        let ends = node.optional(4).map(|ends| ends.cast(DType::I32).conform(&shape[1..2]).unsqueeze(1));
        let times = emitter.iota(&length, DType::I32);

        let mut results =
            emitter.scan(&length, &first.collect::<Result<Vec<_>>>()?, node.wants(0).into(), |at, old| {
                let input = inputs.reindex([shape[0].clone(), shape[1].clone(), inputs.size(3)], |index| {
                    vec![self.time(&index[0], at), index[1].clone(), index[0].clone(), index[2].clone()]
                });
                let mut new = step(input, old);
                if let Some(ends) = ends {
                    let is_inside = times.reindex(shape.clone(), |index| vec![self.time(&index[0], at)]).less(ends);
                    new.iter_mut().zip(old).for_each(|(new, old)| *new = is_inside.select(*new, *old));
                }
                new.extend(node.wants(0).then_some(new[0]));
                Ok(new)
            })?;

        let all = results.split_off(states).pop().map(|steps| {
            let all = steps.reindex(steps.shape(), |index| [&[self.time(&index[1], &index[0])], &index[1..]].concat());
            let all = ends.map_or(all, |ends| times.along(0, 4).less(ends).select(all, 0));
            if is_batch_first { all.move_axis(2, 0) } else { all }
        });
        let last = results.iter().map(|&state| swapped(ends.map_or(state, |ends| ends.greater(0).select(state, 0))));
        Ok([all.unwrap_or(results[0])].into_iter().chain(last).map(|result| result.cast_like(self.x)).collect())
    }
}

/// An activation function's name, and its default parameters.
type Definition = (&'static str, &'static [f64], for<'e> fn(Array<'e>, &[f64]) -> Array<'e>);

const ACTIVATIONS: &[Definition] = &[
    ("Relu", &[], |x, _| x.no_less_than(0)),
    ("Tanh", &[], |x, _| x.tanh()),
    ("Sigmoid", &[], |x, _| sigmoid(x)),
    ("Affine", &[1.0, 0.0], |x, p| x * p[0] + p[1]),
    ("LeakyRelu", &[0.01], |x, p| leaky_relu(x, p[0])),
    ("ThresholdedRelu", &[1.0], |x, p| x.greater(p[0]).select(x, 0)),
    ("ScaledTanh", &[1.0, 1.0], |x, p| (x * p[1]).tanh() * p[0]),
    ("HardSigmoid", &[0.2, 0.5], |x, p| hard_sigmoid(x, p[0], p[1])),
    ("Elu", &[1.0], |x, p| elu(x, p[0])),
    ("Softsign", &[], |x, _| x / (x.abs() + 1)),
    ("Softplus", &[], |x, _| softplus(x)),
];

#[derive(Clone, PartialEq)]
struct Activation {
    /// Its position in [`ACTIVATIONS`].
    function: usize,
    parameters: Vec<f64>,
}

impl Activation {
    fn apply<'e>(&self, x: Array<'e>) -> Array<'e> {
        ACTIVATIONS[self.function].2(x, &self.parameters)
    }
}

/// As many activations as there are `defaults`. Each takes the next alpha and beta only if it has a use for them.
fn activations(node: Node, defaults: Vec<&str>) -> Result<Vec<Activation>> {
    let (count, names) = (defaults.len(), node.get_or("activations", defaults));
    node.ensure(names.len() >= count, format!("it should name {count} activations"))?;
    let mut given =
        ["activation_alpha", "activation_beta"].map(|name| node.get_or::<Vec<f64>>(name, vec![]).into_iter());
    let activation = |name: &&str| {
        let function = ACTIVATIONS.iter().position(|(known, ..)| known.eq_ignore_ascii_case(name));
        let function = function.ok_or_else(|| node.unsupported(format!("the activation {name:?} is not supported")))?;
        let parameters = ACTIVATIONS[function].1.iter().zip(&mut given);
        Ok(Activation {
            function,
            parameters: parameters.map(|(&usual, given)| given.next().unwrap_or(usual)).collect(),
        })
    };
    names[..count].iter().map(activation).collect()
}
