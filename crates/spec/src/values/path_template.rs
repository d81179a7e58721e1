//! A path with variables in it.

use crate::BadValue;

/// A path in which `$NAME`, `${NAME}` and `$(NAME)` stand for variables, and `$$` for a `$`.
#[derive(Debug)]
pub struct PathTemplate<'a>(Vec<Piece<'a>>);

#[derive(Debug)]
enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

impl<'a> PathTemplate<'a> {
    pub fn parse(mut rest: &'a str) -> Result<Self, BadValue> {
        let mut pieces = Vec::new();
        while let Some((before, after)) = rest.split_once('$') {
            let (piece, remainder) = after_dollar(after).ok_or_else(|| {
                BadValue("a `$` must begin `$NAME`, `${NAME}` or `$(NAME)`, or be doubled".into())
            })?;
            pieces.extend([Piece::Text(before), piece]);
            rest = remainder;
        }
        pieces.push(Piece::Text(rest));
        Ok(Self(pieces))
    }

    pub fn variables(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Variable(name) => Some(*name),
            Piece::Text(_) => None,
        })
    }

    /// The path, with each variable's `value`. A `$` in a value is a letter like any other.
    pub fn expand(&self, value: impl Fn(&str) -> String) -> String {
        let mut path = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => path.push_str(text),
                Piece::Variable(name) => path.push_str(&value(name)),
            }
        }
        path
    }
}

/// What a `$` begins, and the text after that.
fn after_dollar(text: &str) -> Option<(Piece<'_>, &str)> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (name, rest) = match text.chars().next()? {
        '$' => return Some((Piece::Text("$"), &text[1..])),
        '{' => text[1..].split_once('}')?,
        '(' => text[1..].split_once(')')?,
        _ => text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len())),
    };
    (!name.is_empty() && name.chars().all(is_in_name)).then_some((Piece::Variable(name), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_has_three_spellings_and_anything_else_is_refused() {
        let template = PathTemplate::parse("$A/${B}x$(C_1).$$D").unwrap();
        assert_eq!(template.expand(|name| format!("<${name}>")), "<$A>/<$B>x<$C_1>.$D");
        for bad in ["a$", "$/", "${A", "${}", "$(date +%s)", "${A:-b}", "$é"] {
            assert!(PathTemplate::parse(bad).is_err(), "{bad}");
        }
    }
}
