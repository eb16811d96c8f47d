#include "tests/unit/formats_fixture.h"

#define TOUCH(...) touch((const char *[]){__VA_ARGS__, NULL})

/* The files are empty, since a scan must not read them. */
static void touch(const char *const *paths)
{
    for (; *paths; paths++) {
        write_file(*paths, BYTES(""));
    }
}

/* `expected` has each sample's name, its label if there are labels, and a space. */
static void assert_samples(const char *expected)
{
    const int64_t *labels = catalog->field_count > 1 ? catalog->fields[1].values : NULL;
    char actual[1024] = "";
    FILE *text = fmemopen(actual, sizeof actual, "w");
    for (size_t file = 0; file < catalog->fields[0].rows; file++) {
        fputs(catalog_name(catalog, file), text);
        if (labels) {
            fprintf(text, "=%d", (int)labels[file]);
        }
        fputc(' ', text);
    }
    fclose(text);
    assert_string_equal(actual, expected);
}

static void scan_list(char *const *paths, size_t count)
{
    catalog_destroy(catalog);
    catalog = scan_paths(paths, count, true);
    assert_non_null(catalog);
}

static void class_folders_give_images_and_labels(void **state)
{
    (void)state;
    TOUCH("d/dog/1.jpg", "d/cat/2.jpg", "d/cat/10.jpg", "d/Zebra/1.jpg");
    scan("d");
    assert_field(0, "image: 4 of uint8 (None, None, 3)", LAYOUT_FILES);
    assert_field(1, "label: 4 of int64 ()", LAYOUT_VALUES);
    assert_true(catalog->fields[0].encoding.chain[0] == codec_image);
    assert_samples("Zebra/1.jpg=0 cat/10.jpg=1 cat/2.jpg=1 dog/1.jpg=2 ");
    assert_int_equal(catalog->class_count, 3);
    assert_string_equal(catalog->classes[0], "Zebra");
    assert_null(catalog->warning);
}

static void a_sample_is_the_whole_of_its_file(void **state)
{
    (void)state;
    write_file("d/a/1.jpg", BYTES("one"));
    write_file("d/b/1.jpg", BYTES("three"));
    scan("d");
    struct extent extent;
    assert_true(pieces_next(&(struct pieces){catalog, catalog->fields, 1, .end = 2}, &extent));
    assert_int_equal(extent.offset, 0);
    assert_int_equal(extent.bytes, 5);
    char *path = catalog_path(catalog, extent.file, &error);
    assert_string_equal(path + strlen(folder), "/d/b/1.jpg");
    free(path);
}

static void nested_folders_sort_by_their_whole_paths(void **state)
{
    (void)state;
    TOUCH("d/c/a/b/1.jpg", "d/c/a-b/1.jpg", "d/c/a/z.jpg", "d/c/z.jpg", "d/c-d/1.jpg");
    scan("d");
    assert_samples("c/z.jpg=0 c/a/z.jpg=0 c/a-b/1.jpg=0 c/a/b/1.jpg=0 c-d/1.jpg=1 ");
}

static void names_that_are_not_utf8_sort_as_in_python(void **state)
{
    (void)state;
    TOUCH("d/\xe9.jpg", "d/한.jpg", "d/😀.jpg", "d/\xff.jpg");
    scan("d");
    assert_samples("한.jpg \xe9.jpg \xff.jpg 😀.jpg ");
}

static void endings_match_in_any_case(void **state)
{
    (void)state;
    TOUCH("d/1.JPEG", "d/2.Jpg", "d/3.jfif", "d/4.PNG", "d/5.tiff", "d/6.jpg.txt");
    scan("d");
    assert_int_equal(catalog->field_count, 1);
    assert_samples("1.JPEG 2.Jpg 3.jfif 4.PNG 5.tiff ");
}

static void litter_is_ignored_and_counted(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg", "d/cat/._1.jpg", "d/cat/README", "d/.DS_Store", "d/__MACOSX/cat/1.jpg",
          "d/.ipynb_checkpoints/1.jpg");
    scan("d");
    assert_samples("cat/1.jpg=0 ");
    assert_int_equal(catalog->class_count, 1);
    assert_int_equal(catalog->ignored, 5);
}

static void numbered_classes_out_of_order_bring_a_warning(void **state)
{
    (void)state;
    TOUCH("d/0/a.jpg", "d/1/a.jpg", "d/2/a.jpg");
    scan("d");
    assert_null(catalog->warning);
    TOUCH("d/10/a.jpg");
    scan("d");
    assert_samples("0/a.jpg=0 1/a.jpg=1 10/a.jpg=2 2/a.jpg=3 ");
    assert_string_equal(catalog->warning,
                        "the class folders sort as text, as in torchvision, so '10' has label 2 "
                        "and '2' has label 3; pad the names with zeros to sort them as numbers");
}

static void an_empty_class_is_named(void **state)
{
    (void)state;
    TOUCH("d/cat/notes.txt", "d/cats/1.jpg");
    assert_refused("d", ERROR_DATA,
                   "d: the class folder 'cat' holds no images; add some or remove it");
}

static void images_beside_classes_are_left_out_with_a_warning(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg", "d/b.jpg", "d/a.jpg");
    scan("d");
    assert_samples("cat/1.jpg=0 ");
    assert_int_equal(catalog->ignored, 2);
    assert_string_equal(catalog->warning, "images that lie beside the class folders have no label "
                                          "and are left out: 2, such as 'a.jpg'");
}

static void folders_without_images_beside_images_are_no_classes(void **state)
{
    (void)state;
    TOUCH("d/annotations/1.xml", "d/1.jpg");
    scan("d");
    assert_samples("1.jpg ");
    assert_int_equal(catalog->class_count, 0);
}

static void a_folder_without_images_points_to_its_arrays(void **state)
{
    (void)state;
    TOUCH("d/README");
    assert_refused("d", ERROR_DATA, "d: the folder holds no images");
    TOUCH("d/raw/train-images-idx3-ubyte.gz", "d/x.npz");
    assert_refused("d", ERROR_DATA,
                   "d: the folder holds no images; open one of its files instead, such as "
                   "'raw/train-images-idx3-ubyte.gz'");
}

static void links_to_files_and_folders_are_followed(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg");
    write_file("elsewhere/2.jpg", BYTES("two"));
    assert_int_equal(symlink("../elsewhere", "d/dog"), 0);
    assert_int_equal(symlink("../dog/2.jpg", "d/cat/3.jpg"), 0);
    scan("d");
    assert_samples("cat/1.jpg=0 cat/3.jpg=0 dog/2.jpg=1 ");
    assert_int_equal(catalog->files[1].size, 3);
}

static void a_loop_of_links_is_refused(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg");
    assert_int_equal(symlink("..", "d/cat/up"), 0);
    assert_refused("d", ERROR_DATA,
                   "d: 'cat/up': it leads back to a folder that holds it; remove the link");
}

#define EIGHT_DEEP "a/a/a/a/a/a/a/a/"
#define DEEPEST EIGHT_DEEP EIGHT_DEEP EIGHT_DEEP EIGHT_DEEP

static void folders_are_limited_in_depth(void **state)
{
    (void)state;
    TOUCH("d/" DEEPEST "1.jpg");
    scan("d");
    assert_samples(DEEPEST "1.jpg=0 ");
    TOUCH("d/" DEEPEST "b/1.jpg");
    assert_refused("d", ERROR_DATA, "d: '" DEEPEST "b': folders nest more than 32 deep");
}

static void a_dangling_link_named_like_an_image_is_refused(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg");
    assert_int_equal(symlink("gone", "d/cat/2.jpg"), 0);
    assert_refused("d", ERROR_NOT_FOUND,
                   "d: 'cat/2.jpg': it is a link that leads nowhere; mend or remove it");
}

static void another_dangling_link_brings_a_warning(void **state)
{
    (void)state;
    TOUCH("d/dog/1.jpg", "d/1.jpg");
    assert_int_equal(symlink("gone", "d/cat"), 0);
    scan("d");
    assert_string_equal(catalog->warning,
                        "links that lead nowhere are ignored, such as 'cat'. Also, images that lie "
                        "beside the class folders have no label and are left out: 1, such as "
                        "'1.jpg'");
}

static void a_pipe_named_like_an_image_is_refused(void **state)
{
    (void)state;
    TOUCH("d/cat/1.jpg");
    assert_int_equal(mkfifo("d/cat/2.jpg", 0644), 0);
    assert_refused("d", ERROR_DATA, "d: 'cat/2.jpg': it is a pipe, not a regular file");
}

static void a_single_image_is_told_by_its_content(void **state)
{
    (void)state;
    static const char heads[][20] = {
        "\xff\xd8\xff\xe0", "\x89PNG\r\n",  "RIFF....WEBP", "II*", "MM\0*",
        "BM............(",  "P6 1 1 255\n",
    };
    for (size_t index = 0; index < COUNT_OF(heads); index++) {
        write_file("picture", heads[index], sizeof heads[index]);
        scan("picture");
        assert_field(0, "image: 1 of uint8 (None, None, 3)", LAYOUT_FILES);
    }
}

static void a_list_keeps_its_order(void **state)
{
    (void)state;
    TOUCH("b.jpg", "a");
    scan_list((char *[]){"b.jpg", "a", "b.jpg"}, 3);
    assert_string_equal(catalog->root, "");
    assert_field(0, "image: 3 of uint8 (None, None, 3)", LAYOUT_FILES);
    char *path = catalog_path(catalog, 1, &error);
    assert_string_equal(path + strlen(folder), "/a");
    free(path);
}

static void the_signature_of_a_list_has_base_names_in_order(void **state)
{
    (void)state;
    TOUCH("one/a.jpg", "one/b.jpg", "two/a.jpg", "two/b.jpg");
    scan_list((char *[]){"one/a.jpg", "one/b.jpg"}, 2);
    const uint64_t signature = catalog_signature(catalog);
    scan_list((char *[]){"two/a.jpg", "two/b.jpg"}, 2);
    assert_int_equal(catalog_signature(catalog), signature);
    scan_list((char *[]){"one/b.jpg", "one/a.jpg"}, 2);
    assert_int_not_equal(catalog_signature(catalog), signature);
}

static void a_list_names_the_entry_at_fault(void **state)
{
    (void)state;
    static char *const cases[][2] = {
        {"gone.jpg", "gone.jpg: cannot open it: No such file or directory"},
        {"d", "d: it is a folder, and a list or a pattern takes files; for a class in each folder, "
              "open the one above them"},
    };
    TOUCH("d/a.jpg", "x.npy");
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        assert_null(scan_paths((char *[]){"d/a.jpg", cases[index][0]}, 2, true));
        assert_string_equal(error.message, cases[index][1]);
    }
    assert_null(scan_paths((char *[]){"d/a.jpg", "x.npy"}, 2, true));
    assert_string_equal(
        error.message + strlen(folder),
        "/x.npy: it is named like an npy file, but the first of the files is an image");
}

static void an_empty_list_is_invalid(void **state)
{
    (void)state;
    assert_null(scan_paths(NULL, 0, true));
    assert_string_equal(error.message, "the list of files is empty");
    assert_int_equal(error.code, ERROR_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(class_folders_give_images_and_labels),
        TEST(a_sample_is_the_whole_of_its_file),
        TEST(nested_folders_sort_by_their_whole_paths),
        TEST(names_that_are_not_utf8_sort_as_in_python),
        TEST(endings_match_in_any_case),
        TEST(litter_is_ignored_and_counted),
        TEST(numbered_classes_out_of_order_bring_a_warning),
        TEST(an_empty_class_is_named),
        TEST(images_beside_classes_are_left_out_with_a_warning),
        TEST(folders_without_images_beside_images_are_no_classes),
        TEST(a_folder_without_images_points_to_its_arrays),
        TEST(links_to_files_and_folders_are_followed),
        TEST(a_loop_of_links_is_refused),
        TEST(folders_are_limited_in_depth),
        TEST(a_dangling_link_named_like_an_image_is_refused),
        TEST(another_dangling_link_brings_a_warning),
        TEST(a_pipe_named_like_an_image_is_refused),
        TEST(a_single_image_is_told_by_its_content),
        TEST(a_list_keeps_its_order),
        TEST(the_signature_of_a_list_has_base_names_in_order),
        TEST(a_list_names_the_entry_at_fault),
        TEST(an_empty_list_is_invalid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
