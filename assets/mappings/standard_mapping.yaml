# A base to inherit from: write `_base: standard` and then only what differs. See docs/guides/roster.md.
sis: standard
version: "1.11"

global_config:
  enabled_entities: [Students, Staff, Family, Classes, Enrollments]
  school_year_sources: { student_schedule: schedule.csv }
  academic_start_month_day: "09-01"
  academic_end_month_day: "06-30"
  homeroom_grades: [PK, TK, KG, "01", "02", "03", "04", "05", "06", "07"]
  attendance:
    daily:
      daily_school_col: School Number
      daily_student_col: Student Number
      daily_date_col: Absence Date
      daily_absent_code_col: Absent Code
      daily_authorized_col: Authorized
      daily_portion_col: Portion
      category_map: { "A|N": A, "A|Y": A-E, "T|N": L, "T|Y": L-E }
    period:
      period_school_col: School Number
      period_student_col: Student Number
      period_date_col: Absence Date
      period_category_col: Category

mappings:
  Students:
    source_files: { student_demographic: students.csv }
    field_map:
      User ID: Student Number
      Student Number: Student Number
      First Name: First Name
      Last Name: Last Name
      Date of Birth: Date of Birth
      Grade: { column: Grade, transform: grade_to_ceds }
      EnrollStatus: null
      SchoolCode: School Number
      Homeroom: Homeroom
      PreRegSchoolCode: null
      Preferred First Name: Preferred First Name
      Preferred Last Name: Preferred Last Name
      Community Hours: null
      Literacy Test Completed: null
      Email Address: Email

  Staff:
    source_files: { staff_info: staff.csv }
    field_map:
      User ID: Teacher ID
      First Name: First Name
      Last Name: Last Name
      Email: Email
      Role: { column: Teaching Staff, transform: map_role }
      School ID: School Number

  Family:
    source_files: { emergency_contacts: contacts.csv }
    field_map:
      First Name: First Name
      Last Name: Last Name
      Email: Email
      Student User ID: Student Number

  Classes:
    source_files:
      student_schedule: schedule.csv
      course_info: courses.csv
      staff_info: staff.csv
      student_demographic: students.csv
      class_info: sections.csv
    field_map:
      Class ID: { column: Master Timetable ID, append_year_to_id: true }
      Name: { teacher last name: Teacher Name, course title: Title, section letter: Section Letter }
      Grade: Grade
      School ID: School Number
      Start Date: { use_academic_year: true }
      End Date: { use_academic_year: true }

  Enrollments:
    source_files: { student_schedule: schedule.csv, student_demographic: students.csv }
    field_map:
      Class ID: { column: Master Timetable ID, append_year_to_id: true }
      User ID: { student_id_col: Student Number, staff_id_col: Teacher ID }
      Role: null
      School ID: School Number

  CourseInfo:
    source_files: { course_info: courses.csv }
    field_map:
      Course Code: Course Code
      Alternate Course Code: null
      School ID: School Number
      Course Name: Title
      Course Description: null
      Discipline: null
      Department: null
      Type: null
      Grade: Grade
      MaxGrade: null
      Credit Value: Credit Value
      IntegrationId: null
      Year Offered: null

  # In the next two, the keys choose the columns and the entity's rules fill them.
  StudentCourses:
    source_files:
      { course_history: course_history.csv, course_selection: course_selections.csv, course_info: courses.csv }
    field_map:
      Student ID: null
      Course Code: null
      IntegrationId: null
      Course Name: null
      Completion Date: null
      Final Mark: null
      Credits Earned: null
      Alternate Course Code: null
      Potential Credits Earned: null
      Term Grade: null

  StudentAttendance:
    source_files: { daily_absences: daily_absences.csv, period_absences: period_absences.csv }
    field_map: { School Number: null, Absence Date: null, Absence Category: null, Student Number: null }
