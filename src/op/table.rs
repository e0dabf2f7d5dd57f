//! Turns the table of operators into [`Op`](super::Op) and [`Shape`](super::Shape).

use super::Shape;
use super::sizes::Sizes;
use super::text::Keys;
use crate::error::Result;
use crate::format::Format;

/// All that the table says of one operator.
pub(super) struct Row {
    pub name: &'static str,
    /// The keys of its shape, which leave out `format` and `act`.
    pub keys: &'static [&'static str],
    /// Whether each of those may be left out.
    pub has_default: &'static [bool],
    /// The formats in which it has kernels.
    pub formats: &'static [Format],
    pub example: &'static str,
    pub parse: fn(&Keys) -> Result<Shape>,
    pub draw: fn(&mut Sizes) -> Shape,
}

macro_rules! shapes {
    ($($shape:ident),*) => {
        /// The sizes and switches of one call of an operator.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum Shape {
            $($shape($shape),)*
        }

        impl Shape {
            fn operator(&self) -> &dyn operator::Operator {
                match self {
                    $(Self::$shape(shape) => shape,)*
                }
            }

            /// The size that grows when several samples are run together.
            pub(crate) fn batch_axis(&mut self) -> &mut u64 {
                match self {
                    $(Self::$shape(shape) => operator::Operator::batch_axis(shape),)*
                }
            }
        }
    };
}

macro_rules! operators {
    ($(
        $(#[$doc:meta])*
        $op:ident $name:literal $shape:ident($($key:ident $(= $default:ident)?),*) in $formats:expr,
        $example:literal;
    )*) => {
        /// An operator.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $($(#[$doc])* $op,)*
        }

        impl Op {
            /// Every operator.
            pub const ALL: &[Op] = &[$(Op::$op,)*];

            fn row(self) -> &'static table::Row {
                use operator::Operator;
                static ROWS: &[table::Row] = &[$(table::Row {
                    name: $name,
                    keys: &[$(stringify!($key),)*],
                    has_default: &[$(!concat!("", $(stringify!($default))?).is_empty(),)*],
                    formats: $formats,
                    example: concat!($name, ":", $example),
                    parse: |keys| $shape::parse(Op::$op, keys).map(Shape::$shape),
                    draw: |sizes| Shape::$shape($shape::draw(Op::$op, sizes)),
                },)*];
                &ROWS[self as usize]
            }
        }
    };
}

pub(super) use {operators, shapes};
