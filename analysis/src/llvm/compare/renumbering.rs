//! A recompile renumbers most metadata and leaves most functions alone. This tells so without reading their code.

use crate::both::Both;
use crate::llvm::text::module::{Global, Module};
use crate::llvm::text::references::are_alike;
use crate::llvm::text::resolver::Resolver;
use crate::llvm::text::tokens::{Kind, Token};

/// The nodes that two functions name in the same places, if only their numbers differ and they mean the same.
/// The names of types and globals must mean the same in both modules.
pub fn paired_nodes<'a>(functions: Both<&Global<'a>>, resolvers: &mut Both<Resolver<'a>>) -> Option<Vec<Both<usize>>> {
    let modules = resolvers.as_ref().map(|resolver| resolver.module);
    let (mut nodes, mut meaningful) = (Vec::new(), Vec::new());
    let mut means_the_same = |references: Both<Token<'a>>| {
        if references.a.kind == Kind::Global {
            return true;
        }
        let Some(pair) = modules.with(references, Module::definition).complete() else { return false };
        nodes.push(pair);
        if modules.with(pair, |module, index| module.definitions[index].is_debug_information).all(|is| is) {
            return true;
        }
        meaningful.push(references);
        resolvers.a.node(pair.a) == resolvers.b.node(pair.b)
    };
    let statements = functions.map(|function| [&function.header].into_iter().chain(&function.statements));
    let is_alike = functions.map(|function| function.statements.len()).same()
        && statements.a.zip(statements.b).all(|(a, b)| are_alike(Both::new(a, b), &mut means_the_same));
    let shares_alike = || {
        resolvers.a.sharing(meaningful.iter().map(|pair| pair.a))
            == resolvers.b.sharing(meaningful.iter().map(|pair| pair.b))
    };
    (is_alike && shares_alike()).then_some(nodes)
}
