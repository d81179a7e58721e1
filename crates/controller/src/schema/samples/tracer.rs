//! Reads a sample as its type, and notes which of the type's fields and variants it has.
//!
//! A derived `Deserialize` tells its deserializer the names of all its fields or variants. So this
//! one learns of those that no sample has, even private ones with defaults.

use std::{any::type_name, cell::RefCell, collections::BTreeSet};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, EnumAccess, Error as _, IntoDeserializer, VariantAccess,
        Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error, Value};

/// The fields and variants that types declare and those that samples have, by their full names.
#[derive(Default)]
pub struct Coverage {
    declared: RefCell<BTreeSet<String>>,
    sampled: RefCell<BTreeSet<String>>,
}

impl Coverage {
    /// Reads a sample. Unlike an ordinary read, this fails on a field that the type does not have.
    pub fn read<T: DeserializeOwned>(&self, sample: Value) -> Result<T, Error> {
        T::deserialize(Tracer { value: sample, coverage: self })
    }

    pub fn without_a_sample(&self) -> Vec<String> {
        self.declared.borrow().difference(&self.sampled.borrow()).cloned().collect()
    }

    fn declare(&self, owner: &str, parts: &[&str]) {
        self.declared.borrow_mut().extend(parts.iter().map(|part| format!("{owner}.{part}")));
    }

    fn sample(&self, owner: &str, part: &str) {
        self.sampled.borrow_mut().insert(format!("{owner}.{part}"));
    }
}

/// Whether a value shows nothing of the type within it.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

struct Tracer<'a> {
    value: Value,
    coverage: &'a Coverage,
}

impl Tracer<'_> {
    fn read_fields<'de, V: Visitor<'de>>(
        self,
        owner: &str,
        declared: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.coverage.declare(owner, declared);
        for (name, value) in self.value.as_object().into_iter().flatten() {
            if !declared.contains(&name.as_str()) {
                return Err(Error::custom(format!("{owner} has no field `{name}`")));
            }
            if !is_empty(value) {
                self.coverage.sample(owner, name);
            }
        }
        self.deserialize_any(visitor)
    }
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let trace = |value| Tracer { value, coverage: self.coverage };
        match self.value {
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(trace)).deserialize_any(visitor)
            }
            Value::Object(fields) => {
                let fields =
                    fields.into_iter().map(|(name, value)| (trace(name.into()), trace(value)));
                MapDeserializer::new(fields).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    /// As the key of an object, a number is written as text.
    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value.as_str() {
            Some(key) => visitor.visit_u32(key.parse().map_err(Error::custom)?),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.read_fields(type_name::<V::Value>(), fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Self { value, coverage } = self;
        let (name, value) = match value {
            Value::String(name) => (name, Value::Null),
            Value::Object(one) if one.len() == 1 => one.into_iter().next().expect("one field"),
            other => return Err(Error::custom(format!("{other} is no variant"))),
        };
        let owner = type_name::<V::Value>();
        coverage.declare(owner, variants);
        coverage.sample(owner, &name);
        visitor.visit_enum(Variant { owner, name, content: Tracer { value, coverage } })
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Tracer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct Variant<'a> {
    owner: &'static str,
    name: String,
    content: Tracer<'a>,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(Value::String(self.name.clone()))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        serde_json::from_value(self.content.value)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.content)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.content.deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.content.read_fields(&format!("{}.{}", self.owner, self.name), fields, visitor)
    }
}
