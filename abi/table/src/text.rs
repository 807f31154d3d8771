//! The syntax that all the data files share: `[sections]`, `# comments`, and entries that continue when indented.

/// The entries of a data file, each with the title of its section.
pub(crate) fn entries(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let starts = text.match_indices('\n').map(|(at, _)| at + 1).filter(|&at| !text[at..].starts_with(' '));
    let (mut from, mut section) = (0, "");
    starts.filter_map(move |to| {
        let entry = text[std::mem::replace(&mut from, to)..to].trim();
        if let Some(title) = entry.strip_prefix('[') {
            section = title.trim_end_matches(']');
            return None;
        }
        (!entry.is_empty() && !entry.starts_with('#')).then_some((section, entry))
    })
}
