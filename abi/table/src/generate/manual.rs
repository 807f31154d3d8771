//! The manual's list of what is missing.

/// A Markdown table of the functions that are not implemented, by chapter.
pub fn missing_functions() -> String {
    let mut table = String::from("| Chapter | Missing (without `MPI_`) |\n|---|---|\n");
    for chapter in crate::chapters() {
        let (missing, present): (Vec<_>, Vec<_>) = chapter.functions.iter().partition(|function| function.missing);
        let names = |functions: &[&crate::Function]| {
            functions.iter().map(|function| format!("`{}`", function.name)).collect::<Vec<_>>().join(", ")
        };
        let list = match (missing.len(), present.len()) {
            (0, _) => continue,
            (all, 0) => format!("All {all}"),
            (absent, few) if few * 4 < absent => format!("All but {}", names(&present)),
            _ => names(&missing),
        };
        table += &format!("| {} | {list} |\n", chapter.title);
    }
    table
}
