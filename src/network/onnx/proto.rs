//! Decodes an ONNX file, and passes over its weights. Fields have their numbers from onnx.proto.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use rten_onnx::protobuf::{
    ErrorKind, Field, FieldValue, Fields, OwnedValues, ProtobufError, ReadValue,
};

use super::element::Element;
use super::graph::{Attribute, Dim, Graph, Input, MOST_FOLDED_ELEMENTS, Model, Node, Tensor};
use super::initializer::TensorFields;
use super::wire::{Next, Wire};
use crate::error::{Error, Result};
use crate::text::printable;

/// Ten times the largest exports.
const MOST_NODES: u64 = 100_000;
/// Of the graph in memory, where each field takes about [`FIELD_BYTES`] beside its text.
const MOST_GRAPH_BYTES: u64 = 256 << 20;
const FIELD_BYTES: u64 = 64;
const MOST_NAME_BYTES: u64 = 4096;
/// Of branches inside branches.
const MOST_DEPTH: u32 = 16;
const MOST_KEPT_BYTES: u64 = 8 * MOST_FOLDED_ELEMENTS;

trait Source: ReadValue<Types = OwnedValues> {}

impl<R: ReadValue<Types = OwnedValues>> Source for R {}

/// Lets `?` take the decoder's errors, with no conversion in the crate's own interface.
struct Fault(Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<ProtobufError> for Fault {
    fn from(error: ProtobufError) -> Self {
        match error.kind() {
            ErrorKind::LengthMismatch => Self(Error::input(
                "is truncated, or is not an ONNX file: its graph runs past the file's end",
            )),
            cause => damaged(cause),
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault(Error::input(format!("is damaged, or is not an ONNX file: {cause}")))
}

/// Runs the arm of each field of a message that has one, and skips the other fields.
macro_rules! decode {
    ($decoder:ident, $fields:expr, |$field:ident| { $($number:pat => $arm:expr,)* }) => {{
        let mut fields = $fields;
        loop {
            $decoder.next.set(Next::Tag);
            let Some(mut $field) = fields.next()? else { break };
            $decoder.charge(FIELD_BYTES)?;
            match $field.number() {
                $($number => $arm,)*
                _ => $field.skip()?,
            }
        }
    }};
}

pub(super) fn read(path: &Path) -> Result<Model> {
    let (mut start, open) = (Vec::new(), || File::open(path).map_err(Error::unreadable));
    open()?.take(8).read_to_end(&mut start).map_err(Error::unreadable)?;
    let file_bytes = path.metadata().map_err(Error::unreadable)?.len();
    let cause = match &start[..] {
        [] => "is empty",
        b"version " => "is a Git LFS pointer, not the model; run `git lfs pull`",
        [b'<', ..] => "is a web page, not the model; download the raw file",
        _ => {
            let next = &Cell::default();
            let mut decoder = Decoder { path, next, graph_bytes: 0, nodes: 0, depth: 0 };
            return decoder.model(Wire::new(open()?, file_bytes, next)).map_err(|fault| fault.0);
        }
    };
    Err(Error::input(cause))
}

struct Decoder<'a> {
    path: &'a Path,
    next: &'a Cell<Next>,
    graph_bytes: u64,
    nodes: u64,
    depth: u32,
}

impl Decoder<'_> {
    fn charge(&mut self, bytes: u64) -> Result<(), Fault> {
        self.graph_bytes += bytes;
        if self.graph_bytes > MOST_GRAPH_BYTES || self.nodes > MOST_NODES || self.depth > MOST_DEPTH
        {
            return Err(Fault(Error::input(format!(
                "its graph is over the limit of {MOST_NODES} nodes, {MOST_DEPTH} levels of branches, \
                 or {} MiB without its weights",
                MOST_GRAPH_BYTES >> 20
            ))));
        }
        Ok(())
    }

    /// Names are printed on terminals.
    fn text(&mut self, field: &mut Field<impl Source>) -> Result<String, Fault> {
        if length(field) > MOST_NAME_BYTES {
            return Err(damaged(format!("a name is over {MOST_NAME_BYTES} bytes long")));
        }
        self.charge(length(field))?;
        Ok(printable(&String::from_utf8_lossy(&field.read_bytes()?)))
    }

    /// Appends one number, or a packed list of them.
    fn numbers<T>(
        &mut self,
        list: &mut Vec<T>,
        numbers: impl Iterator<Item = Result<T, ProtobufError>>,
    ) -> Result<(), Fault> {
        for number in numbers {
            self.charge(8)?;
            list.push(number?);
        }
        Ok(())
    }

    fn model(&mut self, mut reader: impl Source) -> Result<Model, Fault> {
        let (mut graph, mut opset) = (None, None);
        decode!(self, Fields::new(&mut reader, None), |field| {
            7 => graph = Some(self.graph(&mut field)?),
            8 => {
                let (mut domain, mut version) = (String::new(), 0);
                decode!(self, field.read_message(None)?, |field| {
                    1 => domain = self.text(&mut field)?,
                    2 => version = field.get_int64()?,
                });
                // A graph of other domains' operators alone is refused by their names.
                let is_standard = matches!(&*domain, "" | "ai.onnx");
                opset = if is_standard { Some(version) } else { opset.or(Some(i64::MAX)) };
            },
        });
        match (graph, opset) {
            (Some(graph), Some(opset)) => Ok(Model { graph, opset }),
            // The versions follow the graph.
            (Some(_), None) => Err(damaged("it names no version of the operators")),
            (None, _) => Err(damaged("it has no graph")),
        }
    }

    fn graph(&mut self, message: &mut Field<impl Source>) -> Result<Graph, Fault> {
        let (mut graph, mut inputs) = (Graph::default(), Vec::new());
        self.depth += 1;
        decode!(self, message.read_message(None)?, |field| {
            1 => graph.nodes.push(self.node(&mut field)?),
            5 => graph.initializers.push(self.tensor(&mut field)?),
            11 => inputs.push(self.value_info(&mut field)?),
            12 => graph.outputs.push(self.value_info(&mut field)?.name),
            15 => return Err(Error::input("sparse initializers are not counted").into()),
        });
        self.depth -= 1;
        // Old exports list their weights as inputs. A branch has none, and a loop is refused later.
        let stored = HashSet::<&String>::from_iter(graph.initializers.iter().map(|(name, _)| name));
        inputs.retain(|input| self.depth == 0 && !stored.contains(&input.name));
        graph.inputs = inputs.into_iter().map(ValueInfo::input).collect::<Result<_>>()?;
        Ok(graph)
    }

    fn node(&mut self, message: &mut Field<impl Source>) -> Result<Node, Fault> {
        let mut node = Node::default();
        self.nodes += 1;
        self.charge(0)?;
        decode!(self, message.read_message(None)?, |field| {
            1 => node.inputs.push(self.text(&mut field)?),
            2 => node.outputs.push(self.text(&mut field)?),
            3 => node.name = self.text(&mut field)?,
            4 => node.op = self.text(&mut field)?,
            5 => node.attributes.push(self.attribute(&mut field)?),
            7 => node.domain = self.text(&mut field)?,
        });
        Ok(node)
    }

    fn attribute(
        &mut self,
        message: &mut Field<impl Source>,
    ) -> Result<(String, Attribute), Fault> {
        let (mut name, mut numbers, mut other) = (String::new(), Vec::new(), None);
        decode!(self, message.read_message(None)?, |field| {
            1 => name = self.text(&mut field)?,
            2 | 7 => self.numbers(&mut numbers, field.read_repeated_float()?.map(widened))?,
            3 | 8 => {
                let whole = field.read_repeated_int64()?;
                self.numbers(&mut numbers, whole.map(|one| Ok(one? as f64)))?
            },
            // A plug-in may keep a whole engine in a text.
            4 => match length(&field) {
                ..=MOST_NAME_BYTES => other = Some(Attribute::Text(self.text(&mut field)?)),
                _ => field.skip()?,
            },
            5 => other = Some(Attribute::Tensor(self.tensor(&mut field)?.1)),
            6 => other = Some(Attribute::Graph(self.graph(&mut field)?)),
        });
        Ok((name, other.unwrap_or(Attribute::Numbers(numbers))))
    }

    fn value_info(&mut self, message: &mut Field<impl Source>) -> Result<ValueInfo, Fault> {
        let mut info = ValueInfo::default();
        decode!(self, message.read_message(None)?, |field| {
            1 => info.name = self.text(&mut field)?,
            2 => decode!(self, field.read_message(None)?, |field| {
                1 => decode!(self, field.read_message(None)?, |field| {
                    1 => info.element = field.get_int64()?,
                    2 => info.axes = Some(self.axes(&mut field)?),
                }),
            }),
        });
        Ok(info)
    }

    fn axes(&mut self, message: &mut Field<impl Source>) -> Result<Vec<Dim>, Fault> {
        let mut axes = Vec::new();
        decode!(self, message.read_message(None)?, |field| {
            1 => {
                let mut axis = Dim::Named(String::new());
                decode!(self, field.read_message(None)?, |field| {
                    // Some exporters write -1 for an axis of any size.
                    1 => axis = u64::try_from(field.get_int64()?).map_or(axis, Dim::Size),
                    2 => axis = Dim::Named(self.text(&mut field)?),
                });
                axes.push(axis);
            },
        });
        Ok(axes)
    }

    fn tensor(&mut self, message: &mut Field<impl Source>) -> Result<(String, Tensor), Fault> {
        let (mut name, mut stored) = (String::new(), TensorFields::default());
        decode!(self, message.read_message(None)?, |field| {
            1 => self.numbers(&mut stored.sizes, field.read_repeated_int64()?)?,
            2 => stored.element = field.get_int64()?,
            8 => name = self.text(&mut field)?,
            13 => {
                let mut entry = [String::new(), String::new()];
                decode!(self, field.read_message(None)?, |field| {
                    1 => entry[0] = self.text(&mut field)?,
                    2 => entry[1] = self.text(&mut field)?,
                });
                stored.external.push(entry);
            },
            number @ (4 | 5 | 7 | 9 | 10) => {
                if matches!(number, 4 | 9 | 10) && length(&field) > 0 {
                    stored.data_bytes = Some(length(&field));
                }
                match number {
                    _ if length(&field) > MOST_KEPT_BYTES => field.skip()?,
                    4 => self.numbers(&mut stored.floats, field.read_repeated_float()?.map(widened))?,
                    10 => self.numbers(&mut stored.floats, field.read_repeated_double()?)?,
                    9 => stored.raw = Some(field.read_bytes()?),
                    _ => self.numbers(&mut stored.bits, field.read_repeated_uint64()?)?,
                }
            },
        });
        let tensor =
            stored.tensor(self.path).map_err(|error| error.context(format!("`{name}`")))?;
        self.charge(tensor.data.as_ref().map_or(0, |data| 8 * data.len() as u64))?;
        Ok((name, tensor))
    }
}

fn length(field: &Field<impl Source>) -> u64 {
    match field.value() {
        FieldValue::Len(bytes) => bytes,
        _ => 0,
    }
}

fn widened(number: Result<f32, ProtobufError>) -> Result<f64, ProtobufError> {
    number.map(f64::from)
}

#[derive(Default)]
struct ValueInfo {
    name: String,
    element: i64,
    axes: Option<Vec<Dim>>,
}

impl ValueInfo {
    fn input(self) -> Result<Input> {
        let Self { name, element, axes } = self;
        let in_input = |error: Error| error.context(format!("input `{name}`"));
        let mut axes = axes.ok_or_else(|| in_input(Error::input("is no tensor with a shape")))?;
        for (index, axis) in axes.iter_mut().enumerate() {
            if matches!(axis, Dim::Named(own) if matches!(&**own, "" | "?" | "-1" | "None")) {
                *axis = Dim::Named(format!("{name}.{index}"));
            }
        }
        Ok(Input { element: Element::new(element).map_err(in_input)?, name, axes })
    }
}
