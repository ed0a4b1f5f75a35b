//! Damaged models give an error, or compile. They never panic.
//!
//! They start as random graphs, or as the ONNX test folders in `GRIDLOOM_CASES`, such as ONNX's own node tests.

use std::path::Path;

use gridloom::lower_to_wgsl::to_naga;
use gridloom::{Model, Options, Phase, Target};
use proptest::prelude::*;
use proptest::sample::Index;
use prost::Message;

use super::case::Case;
use crate::fuzzing;
use crate::onnx::proto::tensor_proto::DataType;
use crate::onnx::proto::tensor_shape_proto::dimension;
use crate::onnx::proto::{GraphProto, ModelProto, TensorProto, type_proto};

/// What is changed.
#[derive(Clone, Copy, Debug)]
enum Part {
    Attribute,
    AttributeLength,
    Constant,
    ConstantShape,
    InputSize,
    InputRank,
    InputType,
    Operand,
    OperandCount,
    Operator,
    Opset,
    Byte,
}

#[derive(Clone, Copy, Debug)]
struct Change {
    part: Part,
    /// Which of those parts, and what within it.
    places: [Index; 2],
    number: i64,
}

fn change() -> impl Strategy<Value = Change> {
    use Part::*;
    #[rustfmt::skip]
    const PARTS: &[Part] = &[
        Attribute, Attribute, Attribute, AttributeLength, Constant, Constant, Constant, ConstantShape, InputSize,
        InputSize, InputRank, InputType, Operand, OperandCount, Operator, Opset, Byte,
    ];
    const EXTREMES: &[i64] = &[65, 1000, 1 << 20, 1 << 31, 1 << 32, 1 << 43, 1 << 62, i64::MAX, -(1 << 31), i64::MIN];
    let number = prop_oneof![-2..5i64, prop::sample::select(EXTREMES)];
    (prop::sample::select(PARTS), any::<[Index; 2]>(), number).prop_map(|(part, places, number)| Change {
        part,
        places,
        number,
    })
}

fn pick<T>(place: Index, items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    (!items.is_empty()).then(|| items.swap_remove(place.index(items.len())))
}

fn resize<T: Clone + Default>(list: &mut Vec<T>, number: i64) {
    list.resize(number.rem_euclid(7) as usize, list.last().cloned().unwrap_or_default());
}

impl Change {
    /// Does nothing if the graph has no such part.
    fn apply(&self, graph: &mut GraphProto) -> Option<()> {
        let Self { part, places: [first, second], number } = *self;
        let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
        let mut inputs = graph.input.iter_mut().filter_map(|input| match input.r#type.as_mut()?.value.as_mut()? {
            type_proto::Value::TensorType(tensor) => Some(tensor),
            _ => None,
        });
        match part {
            Part::Attribute => match pick(first, attributes)? {
                attribute if attribute.g.is_some() => {
                    return Self { part: Part::Operand, ..*self }.apply(attribute.g.as_mut()?);
                }
                attribute if attribute.f.is_some() => attribute.f = Some(number as f32),
                attribute => *pick(second, attribute.ints.iter_mut().chain(&mut attribute.i))? = number,
            },
            Part::AttributeLength => resize(&mut pick(first, attributes)?.ints, number),
            Part::Constant => {
                let tensor =
                    pick(first, graph.initializer.iter_mut().filter_map(|tensor| unpack(tensor).then_some(tensor)))?;
                match tensor.float_data.is_empty() {
                    true => *pick(second, &mut tensor.int64_data)? = number,
                    false => *pick(second, &mut tensor.float_data)? = number as f32,
                }
            }
            Part::ConstantShape => {
                let tensor = pick(first, &mut graph.initializer)?;
                resize(&mut tensor.int64_data, number);
                (tensor.dims, tensor.raw_data) = (vec![tensor.int64_data.len() as i64], None);
                tensor.data_type = Some(DataType::Int64.into());
            }
            Part::InputSize => {
                let size = pick(second, &mut pick(first, &mut inputs)?.shape.as_mut()?.dim)?;
                size.value = Some(dimension::Value::DimValue(number));
            }
            Part::InputRank => resize(&mut pick(first, inputs)?.shape.as_mut()?.dim, number),
            Part::InputType => pick(first, inputs)?.elem_type = Some(second.index(27) as i32),
            Part::Operand => {
                let name =
                    pick(second, graph.node.iter().flat_map(|node| node.input.iter().chain(&node.output)))?.clone();
                *pick(first, graph.node.iter_mut().flat_map(|node| &mut node.input))? = name;
            }
            Part::OperandCount => resize(&mut pick(first, &mut graph.node)?.input, number),
            Part::Operator => pick(first, &mut graph.node)?.op_type = pick(second, &graph.node)?.op_type.clone(),
            Part::Opset | Part::Byte => {}
        }
        Some(())
    }
}

/// Moves a small list of `i64` or `f32` from its bytes to its typed field, and says whether it is such a list.
fn unpack(tensor: &mut TensorProto) -> bool {
    let is_integer = tensor.data_type() == DataType::Int64 as i32;
    let is_list = (is_integer || tensor.data_type() == DataType::Float as i32) && tensor.dims.len() < 2;
    match tensor.raw_data.take_if(|_| is_list) {
        Some(bytes) if is_integer => tensor.int64_data = bytemuck::pod_collect_to_vec(&bytes),
        Some(bytes) => tensor.float_data = bytemuck::pod_collect_to_vec(&bytes),
        None => {}
    }
    is_list
}

fn damage(mut model: ModelProto, changes: &[Change]) -> Vec<u8> {
    for change in changes {
        change.apply(model.graph.as_mut().unwrap());
        if let Part::Opset = change.part {
            model.opset_import[0].version = Some(change.places[0].index(26) as i64);
        }
    }
    let mut bytes = model.encode_to_vec();
    for change in changes.iter().filter(|change| matches!(change.part, Part::Byte)) {
        *change.places[0].get_mut(&mut bytes) = change.places[1].index(256) as u8;
    }
    bytes
}

/// The model of a test folder. Its short inputs become constants, since they may decide its structure.
fn load_case(folder: &Path) -> Option<ModelProto> {
    let mut model = ModelProto::decode(&std::fs::read(folder.join("model.onnx")).ok()?[..]).ok()?;
    let graph = model.graph.as_mut()?;
    for (position, input) in graph.input.iter().enumerate().skip(1) {
        let bytes = std::fs::read(folder.join(format!("test_data_set_0/input_{position}.pb"))).ok()?;
        let tensor = TensorProto { name: input.name.clone(), ..TensorProto::decode(&bytes[..]).ok()? };
        graph.initializer.extend((tensor.dims.len() < 2).then_some(tensor));
    }
    (model.encoded_len() < 20_000).then_some(model)
}

fn compile(model: &Model) -> gridloom::Result<()> {
    let target = Target::baseline();
    let compiled = model.compile(&target, Phase::Sequencer, &Options::default())?;
    compiled.entries().try_for_each(|entry| to_naga(&compiled, entry, &target).map(drop))
}

#[test]
fn no_damaged_model_panics() {
    let models: Vec<(String, ModelProto)> = match std::env::var_os("GRIDLOOM_CASES") {
        None => (0..60).map(|seed| (format!("seed {seed}"), Case::new(seed).model())).collect(),
        Some(cases) => {
            let mut folders: Vec<_> = std::fs::read_dir(cases).unwrap().map(|entry| entry.unwrap().path()).collect();
            folders.sort();
            folders.iter().filter_map(|folder| Some((folder.display().to_string(), load_case(folder)?))).collect()
        }
    };
    let named = (0..models.len()).prop_map(|position| (position, &models[position].0));
    fuzzing::run(600, (named, prop::collection::vec(change(), 1..3)), |((position, _), changes)| {
        Model::from_bytes(damage(models[position].1.clone(), &changes)).and_then(|model| compile(&model)).is_ok()
    });
}
