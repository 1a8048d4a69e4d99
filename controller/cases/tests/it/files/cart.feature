# language: en
Feature: Cart
  Shoppers keep things here.

  Background:
    Given the app calls GET https://shop.test/api/cart

  Scenario: Nothing to pay
    Given the field "total" is null
    And "items" field is an empty array
    When I open the cart
    Then I should see "Your cart is empty"
    But I should not see "NaN"

  # Given `old` is null
  Scenario Outline: A broken row
    Given the field "<field>" is "<change>"
    Then the page shows "<text>"

    Examples:
      | field          | change  | text    |
      | items[0].name  | missing | Unnamed |
      | items[0].price | null    | -       |

  Scenario: Several at once
    Given these changes:
      | field | change |
      | a     | null   |
      | b     | emoji  |
    Then the cart looks fine

  Scenario: A whole body
    Given the API returns 500
    And the body is
      """
      {"a": null}
      """
    Then I see "Oops"

  @ignore
  Scenario: Later
    Given `c` is null
    Then I see "C"

  场景: 超时
    假如 接口超时
    当 打开购物车
    那么 提示“网络不给力”
