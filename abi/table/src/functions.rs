//! The functions and callbacks, in the notation that the crate's documentation gives.

use std::sync::LazyLock;

use crate::{Kind, kinds, text};

/// The functions of one chapter of the standard.
#[derive(Debug)]
pub struct Chapter {
    /// Its title.
    pub title: &'static str,
    /// Its functions.
    pub functions: Vec<Function>,
}

/// A function or callback, standing for all its forms.
#[derive(Debug)]
pub struct Function {
    /// Its name, without `MPI_`.
    pub name: &'static str,
    /// Whether `...` follows the parameters.
    pub variadic: bool,
    /// What it returns, if not an error code.
    pub returns: Option<Kind>,
    /// Whether it may be called before `MPI_Init` and after `MPI_Finalize`.
    pub anytime: bool,
    /// The name of its implementation, which is its own unless it shares one.
    pub implementation: &'static str,
    parameters: Vec<Parameter>,
}

/// One of the forms in which a function exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// With `int` counts.
    Plain,
    /// With `MPI_Count` counts, and `_c` after its name.
    Large,
}

/// A parameter of a function.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name in the standard.
    pub name: &'static str,
    /// What it means.
    pub kind: Kind,
    /// Who writes it.
    pub direction: Direction,
    /// Whether it is an array of its kind.
    pub array: bool,
    large_only: bool,
}

/// Who writes a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The caller.
    In,
    /// The function.
    Out,
    /// Both.
    InOut,
}

impl Function {
    /// The forms in which it exists.
    pub fn forms(&self) -> &'static [Form] {
        let large = self.parameters.iter().any(|parameter| parameter.kind.has_large_form());
        if large { &[Form::Plain, Form::Large] } else { &[Form::Plain] }
    }

    /// The name of one form in C.
    pub fn c_name(&self, form: Form) -> String {
        crate::public_name(self.name) + if form == Form::Large { "_c" } else { "" }
    }

    /// The parameters of one form.
    pub fn parameters(&self, form: Form) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| form == Form::Large || !parameter.large_only)
    }
}

/// The chapters, in the standard's order.
pub fn chapters() -> &'static [Chapter] {
    macro_rules! files {
        ($($name:literal)*) => { [$(include_str!(concat!("../data/functions/", $name, ".txt"))),*] };
    }
    static CHAPTERS: LazyLock<Vec<Chapter>> = LazyLock::new(|| {
        let known: Vec<Kind> = kinds().iter().cloned().chain(callbacks().iter().map(Kind::of_callback)).collect();
        let files = files!(
            "point-to-point" "partitioned" "datatypes" "collectives" "communicators" "topologies" "environment"
            "info" "processes" "one-sided" "external" "io" "tools" "abi" "beyond" "extensions"
        );
        files.iter().map(|file| parse_chapter(file, &known)).collect()
    });
    &CHAPTERS
}

/// Every function of the standard.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    chapters().iter().flat_map(|chapter| &chapter.functions)
}

/// The types of function that a program hands to MPI.
pub fn callbacks() -> &'static [Function] {
    static CALLBACKS: LazyLock<Chapter> =
        LazyLock::new(|| parse_chapter(include_str!("../data/callbacks.txt"), kinds()));
    &CALLBACKS.functions
}

fn parse_chapter(file: &'static str, kinds: &[Kind]) -> Chapter {
    let mut chapter = Chapter { title: "", functions: Vec::new() };
    for (title, entry) in text::entries(file) {
        let function = parse_function(entry, &chapter.functions, kinds);
        chapter.title = title;
        chapter.functions.push(function.unwrap_or_else(|| panic!("the table cannot be read at `{entry}`")));
    }
    chapter
}

fn parse_function(entry: &'static str, earlier: &[Function], kinds: &[Kind]) -> Option<Function> {
    let (name, rest) = entry.split_once('(')?;
    let (parameters, attributes) = rest.split_once(')')?;
    let mut function =
        Function { name, variadic: false, returns: None, anytime: false, implementation: name, parameters: Vec::new() };
    for parameter in parameters.split_terminator(',').map(str::trim) {
        match parameter.strip_prefix("..") {
            Some(".") => function.variadic = true,
            Some(base) => {
                let base = earlier.iter().find(|function| function.name == base)?;
                function.parameters.extend_from_slice(&base.parameters);
                function.variadic = base.variadic;
            }
            None => function.parameters.push(parse_parameter(parameter, kinds)?),
        }
    }
    let mut words = attributes.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "->" => function.returns = Some(find(kinds, words.next()?)?),
            "anytime" => function.anytime = true,
            "as" => function.implementation = words.next()?,
            _ => return None,
        }
    }
    Some(function)
}

fn parse_parameter(text: &'static str, kinds: &[Kind]) -> Option<Parameter> {
    let (large_only, text) = text.strip_prefix("large ").map_or((false, text), |rest| (true, rest));
    let (direction, text) = match text.split_once(' ') {
        Some(("out", rest)) => (Direction::Out, rest),
        Some(("inout", rest)) => (Direction::InOut, rest),
        _ => (Direction::In, text),
    };
    let (array, text) = text.strip_suffix("[]").map_or((false, text), |rest| (true, rest));
    let (name, kind) = text.split_once(": ").unwrap_or((text, text));
    Some(Parameter { name, kind: find(kinds, kind)?, direction, array, large_only })
}

fn find(kinds: &[Kind], name: &str) -> Option<Kind> {
    kinds.iter().find(|kind| kind.name == name).cloned()
}
