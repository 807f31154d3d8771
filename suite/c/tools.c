/* The tool interface: settings as control variables, and counters as performance variables. */
#include "check.h"

#define OK(call) EQUAL(call, MPI_SUCCESS)

static MPI_T_cvar_handle setting(const char *name) {
    char found[64];
    int index, length = sizeof found, count, scope;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, found, &length, NULL, &type, NULL, NULL, NULL, NULL, &scope));
    CHECK(strcmp(found, name) == 0 && length == (int)strlen(name) + 1 && type == MPI_CHAR && scope == MPI_T_SCOPE_ALL_EQ);
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static unsigned long long reading(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void send_to_self(int messages) {
    for (int i = 0; i < messages; i++)
        MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, rank, 0, rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void counters(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle, level;
    unsigned long long value;
    int index, count, length = 5, class;
    char name[5];
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_get_index("self.messages", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_get_info(index, name, &length, NULL, &class, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK(strcmp(name, "self") == 0 && class == MPI_T_PVAR_CLASS_COUNTER);
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    OK(MPI_T_pvar_get_index("unexpected.peak_bytes", MPI_T_PVAR_CLASS_LEVEL, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &level, &count));
    EQUAL(MPI_T_pvar_stop(session, level), MPI_T_ERR_PVAR_NO_STARTSTOP);
    send_to_self(1);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    send_to_self(2);
    OK(MPI_T_pvar_stop(session, handle));
    send_to_self(4);
    OK(MPI_T_pvar_start(session, handle));
    send_to_self(8);
    OK(MPI_T_pvar_readreset(session, handle, &value));
    CHECK(value == 10 && reading(session, handle) == 0);
    OK(MPI_T_pvar_write(session, handle, &value));
    send_to_self(1);
    EQUAL(reading(session, handle), 11);
    OK(MPI_T_pvar_reset(session, handle));
    EQUAL(reading(session, handle), 0);
    OK(MPI_T_pvar_handle_free(session, &handle));
    EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_session_free(&session));
    EQUAL(MPI_T_pvar_start(session, level), MPI_T_ERR_INVALID_SESSION);
}

static void categories(int stamp_before) {
    int count, index, settings, counters, total, indices[2] = {-1, -1};
    OK(MPI_T_category_changed(&count));
    CHECK(count > stamp_before);
    OK(MPI_T_category_get_num(&count));
    EQUAL(MPI_T_category_get_categories(count, 2, indices), MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_category_get_index("settings", &index));
    OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &settings, &counters, NULL));
    OK(MPI_T_cvar_get_num(&total));
    OK(MPI_T_category_get_cvars(index, 1, indices));
    CHECK(settings == total && counters == 0 && indices[0] == 0 && indices[1] == -1);
    OK(MPI_T_category_get_index("counters", &index));
    OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &settings, &counters, NULL));
    OK(MPI_T_pvar_get_num(&total));
    OK(MPI_T_category_get_pvars(index, 2, indices));
    CHECK(settings == 0 && counters == total && indices[1] == 1);
    OK(MPI_T_category_get_num_events(index, &count));
    OK(MPI_T_category_get_events(index, count, NULL));
}

static void there_are_no_events(void) {
    int events, sources;
    OK(MPI_T_event_get_num(&events));
    OK(MPI_T_source_get_num(&sources));
    CHECK(events == 0 && sources == 0);
    EQUAL(MPI_T_event_get_index("arrival", &events), MPI_T_ERR_INVALID_NAME);
    int by_index[] = {
        MPI_T_event_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, NULL),
        MPI_T_source_get_info(0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        MPI_T_source_get_timestamp(0, NULL),
    };
    int by_handle[] = {
        MPI_T_enum_get_info(MPI_T_ENUM_NULL, NULL, NULL, NULL),
        MPI_T_enum_get_item(MPI_T_ENUM_NULL, 0, NULL, NULL, NULL),
        MPI_T_event_callback_get_info(NULL, MPI_T_CB_REQUIRE_NONE, NULL),
        MPI_T_event_callback_set_info(NULL, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL),
        MPI_T_event_copy(NULL, NULL),
        MPI_T_event_get_source(NULL, NULL),
        MPI_T_event_get_timestamp(NULL, NULL),
        MPI_T_event_handle_free(NULL, NULL, NULL),
        MPI_T_event_handle_get_info(NULL, NULL),
        MPI_T_event_handle_set_info(NULL, MPI_INFO_NULL),
        MPI_T_event_read(NULL, 0, NULL),
        MPI_T_event_register_callback(NULL, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, NULL),
        MPI_T_event_set_dropped_handler(NULL, NULL),
    };
    for (int i = 0; i < LENGTH(by_index); i++)
        EQUAL(by_index[i], MPI_T_ERR_INVALID_INDEX);
    for (int i = 0; i < LENGTH(by_handle); i++)
        EQUAL(by_handle[i], MPI_T_ERR_INVALID_HANDLE);
}

int main(void) {
    char value[512];
    int number;
    EQUAL(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    EQUAL(number, MPI_THREAD_MULTIPLE);
    MPI_T_cvar_handle handle = setting("IRONRAIL_CONNECT_TIMEOUT");
    EQUAL(MPI_T_cvar_write(handle, "soon"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(handle, "17"));
    OK(MPI_T_category_changed(&number));

    start(MPI_THREAD_SINGLE);
    EQUAL(MPI_T_cvar_write(handle, "18"), MPI_T_ERR_CVAR_SET_NOT_NOW);
    OK(MPI_T_cvar_read(handle, value));
    CHECK(strcmp(value, "17") == 0);
    OK(MPI_T_cvar_handle_free(&handle));
    counters();
    categories(number);
    there_are_no_events();

    MPI_T_pvar_session session;
    MPI_T_pvar_handle sent;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_get_index("self.messages", MPI_T_PVAR_CLASS_COUNTER, &number);
    MPI_T_pvar_handle_alloc(session, number, NULL, &sent, &number);
    MPI_T_pvar_start(session, sent);
    send_to_self(3);
    finish();
    EQUAL(reading(session, sent), 3);
    OK(MPI_T_finalize());
    EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
