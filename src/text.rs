//! Makes other people's text safe for a terminal, and counts things in words. The binary compiles
//! this file too, so that it need not be public.

/// With each control character as an escape such as `\u{1b}`, so that a name cannot move the cursor,
/// recolour or reorder what follows it, or start a line of its own.
pub(crate) fn printable(name: &str) -> String {
    let mut shown = String::with_capacity(name.len());
    for letter in name.chars() {
        match is_control(letter) {
            true => shown.extend(letter.escape_default()),
            false => shown.push(letter),
        }
    }
    shown
}

/// The same for text that has lines of its own.
pub(crate) fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(printable)).join("\n")
}

/// Those that change the direction of writing count too.
pub(crate) fn is_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Such as `1 case` or `2 cases`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
