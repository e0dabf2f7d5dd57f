//! JSON as Python writes it.

/// Python writes these bare, and JSON has no such numbers.
const NON_FINITE: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

/// With each of those as a string, so that only a reader of that very value has to refuse it.
pub(crate) fn with_non_finite_quoted(json: &str) -> String {
    let (mut quoted, mut rest) = (String::with_capacity(json.len()), json);
    let (mut is_in_string, mut is_escaped) = (false, false);
    while let Some(letter) = rest.chars().next() {
        if let Some(word) = NON_FINITE.iter().find(|word| !is_in_string && rest.starts_with(**word))
        {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        quoted.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    quoted
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_words_are_quoted() {
        assert_eq!(
            super::with_non_finite_quoted(r#"{"NaN \" NaN\\": [NaN, -Infinity, "é Infinity"]}"#),
            r#"{"NaN \" NaN\\": ["NaN", "-Infinity", "é Infinity"]}"#
        );
    }
}
