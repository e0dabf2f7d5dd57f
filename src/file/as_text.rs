//! Values that files hold as their own text, such as a format or a workload.

/// Implements `Serialize` by `Display` and `Deserialize` by `FromStr`. serde's `try_from` and
/// `into` would do as well, but would put those conversions in the public API.
macro_rules! stored_as_text {
    ($($name:ty),*) => {
        $(impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.to_string())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
                String::deserialize(text)?.parse().map_err(serde::de::Error::custom)
            }
        })*
    };
}

pub(crate) use stored_as_text;
