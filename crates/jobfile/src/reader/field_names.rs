//! Asks a struct for the names of its fields.

use serde::de::{self, DeserializeOwned, Visitor};

/// The names under which `T` deserializes its fields, in the order of their declaration.
///
/// A derived `Deserialize` hands these to `deserialize_struct`. Panics for a type that does not,
/// such as one with a flattened field.
pub fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    match T::deserialize(Asker) {
        Err(Answer(Some(names))) => names,
        _ => panic!("{} is not deserialized as a struct", std::any::type_name::<T>()),
    }
}

/// A deserializer that fails at once, with the fields that it was asked for as the error.
struct Asker;

#[derive(Debug, thiserror::Error)]
#[error("no value is read")]
struct Answer(Option<&'static [&'static str]>);

impl de::Error for Answer {
    fn custom<T>(_: T) -> Self {
        Self(None)
    }
}

impl<'de> de::Deserializer<'de> for Asker {
    type Error = Answer;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Answer> {
        Err(Answer(None))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Answer> {
        Err(Answer(Some(fields)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
