"""The parser finds functions, their parameters and their launchers in awkward, broken and very large sources."""

import pytest

from bytes_in_flight.compiler.parse import declarations, entry, lexer, trimming, typos
from bytes_in_flight.compiler.parse.parameters import read_parameter
from bytes_in_flight.compiler.parse.source import Source, fingerprint
from bytes_in_flight.compiler.recipe import Recipe
from bytes_in_flight.system.language import Message

PARAMETERS = "(const float* x, float* y, int n)"
BODY = "{ for (int i = threadIdx.x; i < n; i += 32) if (x[i] > 0) y[i] = x[i]; }"
KERNEL = f"__global__ void k{PARAMETERS} {BODY}\n"


def chosen(text, op="relu", **options):
    return entry.choose(declarations.read(Source(text).flattened()), Recipe(text, op, **options).request)


def functions(text):
    return [one.full_name for one in declarations.read(text) if one.name and one.body]


@pytest.mark.parametrize(
    "head",
    [
        "__global__ void __launch_bounds__(256, 2)",
        "__launch_bounds__(256) static __global__ void",
        'extern "C" __global__ void',
        "void __global__ __attribute__((noinline))",
        "DECLARED_ELSEWHERE(a, b)\n__global__ void",
        "struct __align__(8) Pair { float a, b; };\n__global__ void",
        "template <class T = Box<Box<int>>, enable_if_t<Fits<T>{}, int>* = nullptr> __global__ void",
    ],
)
def test_a_kernel_is_found_whatever_stands_before_its_name(head):
    kernel = declarations.read(f"{head} k{PARAMETERS} {BODY}")[-1]
    assert (kernel.name, kernel.is_kernel, len(kernel.parameters), bool(kernel.body)) == ("k", True, 3, True)


@pytest.mark.parametrize(
    "before",
    [
        "template <class T> Box<T>::Box() {}",
        "Pair::Pair() : a{1}, b{2} {}",
        "bool operator<(Pair a, Pair b) { return true; } bool operator>(Pair a, Pair b) { return false; }",
        "auto twice = [](int x) { return 2 * x; };",
        "constexpr bool is_small = size < 4; void (*callback)(int);",
        'const char* text = R"x(} " __global__ void other() {)x";',
    ],
)
def test_what_is_not_a_plain_function_hides_none_that_follow(before):
    assert functions(f"{before}\n{KERNEL}") == ["k"]


def test_namespaces_qualify_a_name():
    text = 'namespace a::b { namespace { extern "C" { void f() {} } } void g() {} } void h() {}'
    assert functions(text) == ["a::b::f", "a::b::g", "h"]


def test_no_typo_within_the_braces_hides_the_kernel():
    words = lexer.words_of(BODY)
    for at in range(len(words)):
        if words[at] not in "()[]{}":
            assert chosen(f"__global__ void k{PARAMETERS} {' '.join(words[:at] + words[at + 1 :])}").name == "k"


@pytest.mark.parametrize(
    ("text", "name", "kind", "is_pointer", "is_const", "default"),
    [
        ("const float* __restrict__ x", "x", "float", True, True, ""),
        ("float* const y", "y", "float", True, False, ""),
        ("const Element rows[]", "rows", "half", True, True, ""),
        ("unsigned int", "", "unsigned int", False, False, ""),
        ("std::size_t", "", "size_t", False, False, ""),
        ("int block = 128", "block", "int", False, False, "128"),
    ],
)
def test_a_parameter_is_read(text, name, kind, is_pointer, is_const, default):
    one = read_parameter(lexer.words_of(text), declarations.read("typedef half H; using Element = H;").aliases)
    assert (one.name, " ".join(one.type), one.default) == (name, kind, default)
    assert (one.is_pointer, one.is_const) == (is_pointer, is_const)


@pytest.mark.parametrize(
    ("kind", "largest"),
    [("int", 2**31 - 1), ("unsigned", 2**32 - 1), ("short int", 2**15 - 1), ("long int", 2**62), ("index_t", 2**62)],
)
def test_a_count_is_limited_by_its_type(kind, largest):
    assert read_parameter(lexer.words_of(f"{kind} n"), {}).largest == largest


@pytest.mark.parametrize("store", ["p[0] = q[0]", "(cast(&p[0])[0]).x = q[0]", "atomicAdd(&p[0], q[0])"])
def test_the_pointer_that_is_stored_to_is_the_output(store):
    assert chosen(f"__global__ void k(float* p, float* q, int n) {{ {store}; }}").roles == ("out", "x", "n")


def test_the_reason_for_passing_over_a_launcher_is_data():
    found = chosen(KERNEL + "void launch(float* x) {}")
    assert found.wrapper == "launch" and isinstance(found.passed_over, Message)


def test_trimming_moves_no_line():
    text = f"#include <iostream>\nvoid unused() {{\n#define N 4\n#pragma unroll\n}}\n{KERNEL}int main() {{}}"
    found = declarations.read(text)
    assert trimming.trimmed(text, found, found[1]).split("\n") == ["", "", "#define N 4", "", "", KERNEL.strip(), ""]


def test_a_fingerprint_ignores_comments_layout_and_names_but_no_token():
    def of(text, name="a.cu"):
        return fingerprint(Source(text, name).flattened())

    assert of("int a = b >> 1; // halve") == of("int a=b\n>>1; /* ! */", "other.cu")
    assert len({of(text) for text in ("a >> 1", "a > > 1", "a >= 1", "a > = 1", '"a b"', '"a  b"')}) == 6


def test_an_unclosed_comment_is_left_for_the_compiler():
    assert lexer.without_comments("a /* b */ c /* d // e\nf") == "a   c /* d  \nf"


def test_a_long_chain_of_headers_is_cut_where_a_compiler_would_stop(tmp_path):
    for number in range(600):
        (tmp_path / f"{number}.h").write_text(f'#include "{number + 1}.h"')
    assert len(Source.read(tmp_path / "0.h").headers()) == 200


# A parser that recursed would overflow its stack on these, and one that took quadratic time would run for minutes.
LARGE = {
    "blocks": lambda n: f"void f() {'{' * n}{'}' * n}",
    "namespaces": lambda n: "namespace a {" * n + "}" * n,
    "subscripts": lambda n: f"void launch{PARAMETERS} {{ k<<<1, 1>>>(x, y, {'x[' * n}0{']' * n}); }}",
    "comparisons": lambda n: f"bool b = {'a < ' * n}a;",
    "initializers": lambda n: f"int a = {'{}' * n};",
    "calls": lambda n: "".join(f"void f{i}(int) {{ {f'f{i - 1}' if i else 'k'}(); }}" for i in range(n // 4)),
    "blank lines": lambda n: "\n" * 10 * n,
    "unclosed comments": lambda n: "/* " * n,
    "unclosed strings": lambda n: '"' + '\\"' * n,
}


@pytest.mark.parametrize("shape", LARGE)
def test_a_large_or_deep_source_is_read(shape):
    source = Source(KERNEL + LARGE[shape](20_000))
    code = source.flattened()
    found = declarations.read(code)
    function = entry.choose(found, Recipe(source, "relu").request).declaration
    assert KERNEL in trimming.trimmed(code, found, function) + "\n"
    assert typos.find(source) is None
