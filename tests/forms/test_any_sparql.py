"""Ordinary SPARQL. What counts as the same is checked by running both queries in rdflib."""

import itertools
import random
import subprocess
import sys

import pytest
import rdflib

import compgen
from compgen.forms.any_sparql import ANY_SPARQL
from compgen.forms.grammars.inference import infer
from compgen.forms.sparql import SPARQL
from tests.programs import PROGRAMS

PREFIX = "PREFIX : <http://a.test/> "
# The queries of a group mean the same, and those of different groups do not.
GROUPS = [
    [
        "SELECT ?who WHERE { :a :p ?who. }",
        "select $x {<http://a.test/a> <http://a.test/p>$x}",
        "PREFIX my: <http://a.test/a> SELECT ?y WHERE {\n my: :p ?y # again\n . :a :p ?y }",
    ],
    ["SELECT ?x { ?x :p :a }"],
    ["SELECT ?x { ?x :p ?y ; a :a, :b }", "SELECT ?s { ?s rdf:type :b . ?s a :a . ?s :p ?o }"],
    ["SELECT ?y { ?x :p ?y ; a :a, :b }"],
    ["SELECT DISTINCT ?x { ?x :p ?y ; a :a, :b }"],
    [
        "SELECT ?x ?y { ?x :n ?y FILTER(?y > -1.5 && ?x != :a) }",
        "SELECT ?x ?n { FILTER (:a != ?x) ?x :n ?n . FILTER (?n>-1.5) }",
    ],
    ["SELECT ?x ?y { ?x :n ?y FILTER(?y < -1.5 && ?x != :a) }"],
    ["SELECT ?x ?y { ?x :n ?y FILTER(?y > 2 && ?x != :a) }"],
    ["SELECT ?x ?y { ?x a :a OPTIONAL { ?x :p ?y } ?y a :b }"],
    ["SELECT ?x ?y { ?y a :b OPTIONAL { ?x :p ?y } ?x a :a }"],
    ["SELECT ?x { {?x a :a} UNION {?x :p :b} }", "SELECT ?x { {?x :p :b} UNION {?x a :a} }"],
    ["SELECT ?x {?x :n ?y} ORDER BY ?y LIMIT 2", "SELECT ?x {?x :n ?y} ORDER BY ASC(?y) LIMIT 2"],
    ["SELECT ?x { ?x :n ?y } ORDER BY DESC(?y) LIMIT 2"],
    ["SELECT ?x { ?x :n ?y } ORDER BY ?y OFFSET 2"],
    ["SELECT (COUNT(?x) AS ?n) { ?x :p/:p ?y }"],
    ["SELECT (COUNT(DISTINCT ?x) AS ?n) { ?x :p/:p ?y }"],
    ["SELECT (COUNT(?x) AS ?n) { ?x :p+ ?y }"],
    ["SELECT ?x { ?x :name 'a. b' }", 'SELECT ?x { ?x :name "a. b" }'],
    ["SELECT ?x { ?x :name 'a. b'@en }"],
]  # fmt: skip


def test_queries_have_one_key_if_and_only_if_they_give_the_same_answers():
    generator, names = random.Random(0), rdflib.Namespace("http://a.test/")
    graph, nodes = rdflib.Graph(), [names[letter] for letter in "abcdefgh"]
    for node, number in zip(nodes, range(-4, 4), strict=True):
        graph.add((node, names.n, rdflib.Literal(number)))
        graph.add((node, names.name, rdflib.Literal("a. b", lang="en" if number % 2 else None)))
        for other in generator.sample(nodes, 3):
            graph.add((node, names.p, other))
        for kind in generator.sample(nodes[:3], 2):
            graph.add((node, rdflib.RDF.type, kind))
    found = [
        (number, ANY_SPARQL.semantic_key(PREFIX + q), sorted(map(tuple, graph.query(PREFIX + q))))
        for number, group in enumerate(GROUPS)
        for q in group
    ]
    for (group, key, rows), (other, other_key, other_rows) in itertools.combinations(found, 2):
        assert key is not None and (key == other_key) == (group == other), (group, other)
        assert key != other_key or rows == other_rows


@pytest.mark.parametrize("head", ["COUNT(?x)", "count ( ?x ) AS ?total"])
def test_an_aggregate_needs_no_brackets_as_in_virtuoso(head):
    key = ANY_SPARQL.semantic_key("SELECT DISTINCT (COUNT(?y) AS ?n) WHERE { ?y dbo:p dbr:A }")
    assert key and key == ANY_SPARQL.semantic_key(f"SELECT DISTINCT {head} {{ ?x dbo:p dbr:A }}")


def test_wikidatas_label_service():
    query = 'SELECT ?a { ?a wdt:P2 [] SERVICE wikibase:label { bd:it wikibase:language "en" } }'
    assert "SERVICE" in ANY_SPARQL.atoms(query) and ANY_SPARQL.parses(query)


def test_long_queries_parse():
    triples = [f"?v{n} <p{n}> ?v{n + 1}" for n in range(300)]
    query, backwards = (f"ASK {{ {' . '.join(each)} }}" for each in (triples, triples[::-1]))
    assert len(ANY_SPARQL.conjuncts(query)[1]) == 300
    assert ANY_SPARQL.semantic_key(query) == ANY_SPARQL.semantic_key(backwards)
    assert ANY_SPARQL.parses("ASK {" + " SERVICE <s> { ?a ?b ?c }" * 6 + "}")


def test_entities_and_values_are_literals_and_relations_and_classes_are_atoms():
    query = "ASK { wd:Q1 wdt:P2 ?a . wd:Q3 wdt:P2 ?a . ?a wdt:P31 wd:Q5 ; wdt:P4 'x', M0 }"
    assert ANY_SPARQL.atoms(query) == {"ASK", "wdt:P2", "wdt:P31", "wd:Q5", "wdt:P4", "<lit>"}
    assert "wdt:P2( <lit> , * ) wdt:P31( * , wd:Q5 )" in ANY_SPARQL.compounds(query)
    same = "ASK { ?b wdt:P4 7, 8 ; wdt:P31 wd:Q5 . wd:Q8 wdt:P2 ?b . wd:Q9 wdt:P2 ?b }"
    assert ANY_SPARQL.template(query) == ANY_SPARQL.template(same)
    assert ANY_SPARQL.template(query) != ANY_SPARQL.template(same.replace("wd:Q9 wdt:P2 ?b", ""))


@pytest.mark.parametrize(
    "text",
    [
        "SELECT ?x WHERE { ?x <p> }",
        "SELECT ?x WHERE { ?x dbo:p owl }",
        "SELECT ?x WHERE { ?x <p> <a b> }",
        "SELECT WHERE { ?x <p> ?y }",
        "SELECT ?x WHERE { ?x <p> ?y } }",
        pytest.param("ASK { FILTER " + "(" * 900 + "1" + ")" * 900 + " }", id="deep"),
        pytest.param("ASK { FILTER (" + "1 + " * 10**5 + "1) }", id="long"),
        pytest.param("ASK { SERVICE <s> { SERVICE <t> { ?a ?b ?c } } }", id="nested services"),
        pytest.param("ASK { ?a ?b " + '"\\' * 10**5, id="open strings"),
    ],
)
def test_malformed(text):
    assert ANY_SPARQL.parse(text) is None and ANY_SPARQL.semantic_key(text) is None
    assert not ANY_SPARQL.compounds(text)


@pytest.mark.parametrize(
    "method", ["tokens", "parse", "atoms", "compounds", "template", "conjuncts"]
)
def test_a_users_task_in_cfqs_dialect_is_read_as_cfq_is(method):
    raw = "SELECT count(*) WHERE {\n?x0 ^ns:a.b/ns:c.d|ns:e.f ns:m.05z .\nFILTER ( ?x0 != M0 )\n}"
    for query in [*PROGRAMS["sparql"], raw]:
        assert getattr(ANY_SPARQL, method)(query) == getattr(SPARQL, method)(query)


def test_scores_and_the_grammar():
    gold = ["SELECT ?who WHERE { <m/A_(b),_c> <p> ?who. }", "ASK { <a> <p> ?x . ?x <q> 'a, b' }"]
    task = compgen.Task(test=[(f"question {n}", query) for n, query in enumerate(gold)])
    scores = compgen.score(task, "test", ["SELECT ?who WHERE {<m/A_(b),_c> <p> ?who .}", "ASK {"])
    assert (scores["formalism"], scores["exact_match"], scores["unparsable"]) == ("sparql", 50, 50)
    assert all(map(infer(gold, ANY_SPARQL).accepts, gold))


def test_rdflib_is_not_imported_for_other_targets():
    code = (
        "import sys; from compgen.forms.catalog import detect\n"
        f"detect([('', 'f(a)')]); detect([('', {PROGRAMS['sparql'][0]!r})])\n"
        "sys.exit('rdflib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
