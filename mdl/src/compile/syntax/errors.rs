//! Says what the parser expected, in the language's words.

use pest::error::{Error, ErrorVariant, InputLocation};

use super::Rule;
use super::tree::Context;
use crate::compile::diagnostic::{Problem, either};

const ITEMS: &[&str] = &[
    "abi",
    "absence",
    "alias",
    "allow",
    "assembly",
    "bank",
    "banks",
    "bypass",
    "class",
    "const",
    "exclusion",
    "expect",
    "exposed",
    "final",
    "group",
    "guards",
    "idiom",
    "insn",
    "interlocked",
    "issue",
    "let",
    "loop_buffer",
    "operand",
    "presence",
    "private",
    "read_limit",
    "registers",
    "reserved",
    "sides",
    "stages",
    "time",
    "uniform",
    "unit",
    "unsupported",
    "word",
];
const STATEMENTS: &[&str] = &["use", "also", "read", "write", "latency", "delay", "provides", "writeback", "stepwise"];
const EFFECTS: &[&str] = &[
    "reads", "writes", "updates", "loads", "stores", "swaps", "branch", "call", "barrier", "tag", "early", "reach",
    "compares", "size",
];
const CLAIMS: &[&str] = &["latency", "packet", "cycles", "throughput", "tables", "valid", "overlap"];
const CLAIM: &str = "a claim such as `latency`, `packet` or `cycles`";
const BLOCKS: &[&str] = &["cpu", "isa", "import", "abstract"];

/// The problem behind `error`, which came from parsing the text from `start` on.
pub fn explain(context: &Context<'_>, start: usize, error: &Error<Rule>) -> Problem {
    let (InputLocation::Pos(offset) | InputLocation::Span((offset, _))) = error.location;
    let rules = match &error.variant {
        ErrorVariant::ParsingError { positives, .. } => &positives[..],
        ErrorVariant::CustomError { .. } => &[],
    };
    let (before, rest) = context.text.split_at(start + offset);
    let found = first_word(rest);
    let span = context.span(before.len(), before.len() + found.len());

    if rules.contains(&Rule::t_semicolon) && found.is_ascii() && (found == "}" || starts_line(before)) {
        let end = end_of_code(before);
        return Problem::error(context.span(end, end), "missing `;`");
    }
    if let Some(word) = misspelt_effect(before, rules).filter(|_| found.is_ascii()) {
        let end = before.trim_end().len();
        return Problem::error(context.span(end - word.len(), end), format!("expected an effect, found `{word}`"))
            .suggest(word, EFFECTS.iter().copied());
    }

    // What could merely continue the phrase before is worth naming only when nothing else would do.
    let could_end = rules.contains(&Rule::t_semicolon) || rules.contains(&Rule::t_close);
    let is_optional = |rule: Rule| continues(rule) || could_end && matches!(rule, Rule::t_at | Rule::t_open);
    let mut wanted: Vec<_> = rules.iter().filter(|&&rule| !is_optional(rule)).collect();
    if wanted.is_empty() {
        wanted = rules.iter().collect();
    }
    let mut phrases: Vec<String> = wanted.iter().filter_map(|&&rule| phrase(rule)).collect();
    // A phrase with examples stands for all its keywords, and for the `}` that could come instead.
    if let Some(position) = phrases.iter().position(|phrase| phrase.contains(" such as `") && !phrase.contains("==")) {
        phrases = vec![phrases.swap_remove(position)];
    }
    phrases.sort_by_key(|phrase| (phrase.starts_with('`'), phrase.clone()));
    phrases.dedup();
    let all = phrases.clone();
    phrases.retain(|phrase| !all.iter().any(|wider| wider != phrase && wider.contains(phrase)));
    let shown = if found.is_empty() { "the end of the file".to_owned() } else { format!("`{}`", found.escape_debug()) };
    let message = match phrases.is_empty() {
        true => format!("did not expect {shown} here"),
        false => format!("expected {}, found {shown}", either(&phrases)),
    };
    let keywords: Vec<String> = rules.iter().flat_map(|&rule| keywords(rule)).collect();
    let problem = Problem::error(span, message).suggest(found, keywords.iter().map(String::as_str));
    advice(rest, rules).into_iter().fold(problem, Problem::help)
}

/// For the slips that habits from elsewhere lead to. `rest` is the text from the mistake on.
fn advice(rest: &str, rules: &[Rule]) -> Option<&'static str> {
    let (word, is_at_top) = (first_word(rest), rules.iter().any(|rule| matches!(rule, Rule::file | Rule::block)));
    if rest.starts_with(char::REPLACEMENT_CHARACTER) {
        Some("this byte is not UTF-8, and may be a no-break space in another encoding; type it again in ASCII")
    } else if !word.is_ascii() {
        Some("this is a non-ASCII character, as word processors and web pages have them; type it again in ASCII")
    } else if rest.starts_with('#') || rest.starts_with("/*") {
        Some("a comment starts with `//`")
    } else if (rest.starts_with("(define_") || rest.starts_with(";;")) && is_at_top {
        Some("if this is a GCC machine description, `pipewright import-gcc` translates it")
    } else if word == "-" && rules.contains(&Rule::t_at) && rules.contains(&Rule::t_plus) {
        Some("in a reservation, arithmetic needs parentheses, as in `unit@(n - 1)`")
    } else if ITEMS.contains(&word) && is_at_top {
        Some("this belongs inside a `cpu NAME { … }`")
    } else if STATEMENTS.contains(&word) && rules.contains(&Rule::item) {
        Some("this belongs inside a `class NAME { … }` or a `time SET { … }`")
    } else {
        None
    }
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The word or the character that `text` starts with.
fn first_word(text: &str) -> &str {
    let word = text.find(|character| !is_word_character(character)).unwrap_or(text.len());
    &text[..word.min(60).max(text.chars().next().map_or(0, char::len_utf8))]
}

fn starts_line(before: &str) -> bool {
    before.trim_end_matches([' ', '\t']).ends_with('\n')
}

/// The length of `text` without the white space and comments that end it.
fn end_of_code(text: &str) -> usize {
    let mut end = text.len();
    for line in text.rsplit('\n') {
        let start = end - line.len();
        let code = line.split("//").next().unwrap_or(line).trim_end();
        if !code.is_empty() {
            return start + code.len();
        }
        end = start.saturating_sub(1);
    }
    0
}

/// An effect that starts with no keyword is taken for a formula, and fails only after its first word.
fn misspelt_effect<'t>(before: &'t str, rules: &[Rule]) -> Option<&'t str> {
    let before = before.trim_end();
    let stem = before.trim_end_matches(is_word_character);
    let starts_effect = before[..end_of_code(stem)].ends_with(['{', ';']);
    (rules == [Rule::t_equals] && starts_effect).then(|| &before[stem.len()..])
}

fn continues(rule: Rule) -> bool {
    use Rule::*;
    matches!(
        rule,
        operator
            | arguments
            | side
            | repeat
            | delay
            | guard
            | case_guard
            | parameters
            | effects
            | attributes
            | options
            | t_ampersand
            | t_bar
            | t_dot
            | t_minus
            | t_plus
            | t_range
            | t_tilde
            | t_yields
            | k_if
            | k_else
            | k_step
    )
}

/// The keywords that `rule` can start with.
fn keywords(rule: Rule) -> Vec<String> {
    let listed = match rule {
        Rule::item => ITEMS,
        Rule::statement => STATEMENTS,
        Rule::effect => EFFECTS,
        Rule::file | Rule::block => BLOCKS,
        Rule::claim_fact => CLAIMS,
        _ => return format!("{rule:?}").strip_prefix("k_").map(str::to_owned).into_iter().collect(),
    };
    listed.iter().map(|&keyword| keyword.to_owned()).collect()
}

fn phrase(rule: Rule) -> Option<String> {
    use Rule::*;
    let phrase = match rule {
        file | block => "`cpu`, `isa` or `import`",
        item => "a declaration such as `unit`, `class` or `insn`",
        statement => "a timing statement such as `use` or `latency`",
        effect => "an effect such as `d = a + b` or `writes`",
        claim_latency | claim_cycles | claim_throughput | claim_tables | claim_fact => CLAIM,
        name | title | attribute | unit_name | label => "a name",
        reference | unit_list | unit_pattern | patterns => "a name",
        run | runs => "a name or a range of names",
        side_label => "a side",
        register => "a register",
        number | integer => "a number",
        string => "text in quotes",
        reservation | sequence | choice | together | placed => "a unit or a reservation",
        expression | chain | tight | term | atom | range | port_cycles => "an expression",
        set | subset | pattern | ends | end => "an instruction, a class or a group",
        window | port => "an operand's name or `*`",
        mnemonic | fragment => "a mnemonic",
        syntaxes | syntax | template => "a template in quotes",
        cases | case | type_of => "an operand's type",
        subject => "a class or assembly text",
        comparison => "a comparison such as `==`",
        operator => "an operator",
        join => "`by`",
        split => "`split`",
        low => "`low`",
        abi_rule => "a line such as `stack sp align 16;`",
        extends => "`extends`",
        t_colon | implements => "`:`",
        t_open_brace | body | effects => "`{`",
        t_open | arguments | parameters => "`(`",
        t_arrow => "`->`",
        t_at => "`@`",
        t_bar => "`|`",
        t_close => "`)`",
        t_close_brace => "`}`",
        t_close_square => "`]`",
        t_comma => "`,`",
        t_equals => "`=`",
        t_quote => "`\"`",
        t_range => "`..`",
        t_semicolon => "`;`",
        _ => return keywords(rule).pop().map(|keyword| format!("`{keyword}`")),
    };
    Some(phrase.to_owned())
}
